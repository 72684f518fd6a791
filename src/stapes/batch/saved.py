"""Inputs that are saved transcripts. They are read and written again, with no model."""

from contextlib import closing
from dataclasses import replace

from stapes.batch.naming import is_saved
from stapes.batch.run import BatchWork, Executor, Outcomes
from stapes.errors import OptionError
from stapes.options import Options
from stapes.util.notices import notify
from stapes.util.storage import location_of
from stapes.writers.rttm import lacks_speakers
from stapes.writers.saved import read_location


def with_saved(executor: Executor, work: BatchWork) -> Outcomes:
    """Yield the saved transcripts, and then what `executor` makes of the recordings, if there are any."""
    options = Options(**work.plan.options)
    names = work.plan.request.new_names or options.speakers
    for job in (one.job for one in work.pending if is_saved(one.job.audio)):
        work.state.fingerprint(job)  # now, as the job may replace its own input
        work.reporter.started(job, None)
        try:
            result = read_location(location_of(job.audio), options.glossary, names)
        except OptionError as error:
            yield job, error
            continue
        if "rttm" in work.plan.formats and lacks_speakers(result):
            yield job, OptionError(f"{job.audio}: it has no speakers, and rttm holds only who speaks when")
            continue
        if result.language is None and len(options.languages) == 1:
            result = replace(result, language=options.languages[0])
        elif options.languages and result.language not in (None, *options.languages):
            notify(
                f"{job.audio}: it stays in {result.language}; `language` labels only a transcript with none"
            )
        for segment in result.segments:
            work.reporter.segment(job, segment)
        yield job, result
    if recordings := [one for one in work.pending if not is_saved(one.job.audio)]:
        with closing(executor(work._replace(pending=recordings))) as outcomes:
            yield from outcomes
