"""Where each transcript will go, decided and checked before the model is loaded."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stapes.batch import inputs
from stapes.batch.inputs import FoundInputs
from stapes.batch.jobs import BatchJob
from stapes.batch.naming import STDIN, is_saved, joint_name, stem, transcript_names
from stapes.batch.outputs import (
    STDOUT,
    check_file,
    check_folder,
    is_output_stream,
    make_folder,
    refuse_overwriting,
)
from stapes.batch.request import BatchRequest
from stapes.errors import AudioError, OptionError, OutputError, StapesError
from stapes.options import MAX_SPEAKERS, Options
from stapes.writers import (
    SUBTITLE_FORMATS,
    TITLED_FORMATS,
    check_options_apply,
    format_of,
    needs_word_timestamps,
)
from stapes.writers.options import LAYOUT_OPTIONS

if TYPE_CHECKING:
    from stapes.batch.name_templates import NameGap

# The formats in which several transcripts in a row can still be told apart.
_JOINABLE_FORMATS = ("txt", "json")


class BatchPlan(NamedTuple):
    request: BatchRequest
    jobs: list[BatchJob]
    refused: dict[str, StapesError]
    """Why each of the other inputs cannot be done."""
    stream: Path | None
    """The pipe or device that takes every transcript as it is made."""
    formats: tuple[str, ...]
    several: bool
    """Whether more than one transcript was asked for, counting those that were refused."""
    in_folders: frozenset[str]
    """The recordings that were only found in a folder, and not named."""
    notes: list[str]
    options: dict[str, Any]
    """Those of the request, and what the formats call for."""
    existing: Sequence[BatchJob] = ()
    """The jobs that `skip_existing` leaves out."""

    @property
    def limits(self) -> dict[str, Any]:
        return self.request.limits

    def limits_for(self, job: BatchJob, format: str) -> dict[str, Any]:
        """Return the keywords of a job's writer. A document's title is by default its recording's name."""
        if format in SUBTITLE_FORMATS:
            return self.limits | {"keeps_cues": self.request.asked_limits.isdisjoint(LAYOUT_OPTIONS)}
        if format not in TITLED_FORMATS or job.audio in (STDIN, os.devnull):
            return self.limits
        return {"title": " + ".join(map(stem, job.inputs))} | self.limits


def make_plan(request: BatchRequest) -> BatchPlan:
    """Return the jobs, or raise what dooms the whole run. Creates the output folder if it will be used."""
    found = inputs.find(request.inputs, request.output_dir)
    formats = request.formats or (format_of(request.output or "") or "txt",)
    options = _options_for(request, formats)
    stream, wanted = _destinations(request, found, _speaker_files(request, found), formats)
    if any(job.gap and not is_saved(job.audio) for job in wanted):
        _check_language_is_known(request)
    refuse_overwriting(
        request,
        [name for job in wanted for name in job.inputs],
        [path for job in wanted for path in job.files.values() if not job.is_corrected_in_place(path)],
    )
    if request.output is not None:
        from stapes.writers.extensions import check_extension

        check_extension(str(request.output), formats[0] if request.formats else None)
    if request.save is not None:
        _check_save(request.save)

    existing, needed = _without_existing(wanted, stream, options) if request.skip_existing else ([], wanted)
    jobs: list[BatchJob] = []
    refused: dict[str, StapesError] = {**found.errors}
    for job in needed:
        try:
            for name in job.inputs:
                inputs.check(name)
            for path in job.files.values():
                if not (request.skip_existing and isinstance(path, Path) and path.is_file()):
                    check_file(path)
        except (AudioError, OutputError) as error:
            refused[job.audio] = error
        else:
            jobs.append(job)
    if jobs:
        _prepare_outputs(request, jobs, stream)
    return BatchPlan(
        request=request,
        jobs=jobs,
        refused=refused,
        stream=stream,
        formats=formats,
        several=len(wanted) > 1,
        in_folders=found.in_folders,
        notes=found.notes,
        options=options,
        existing=existing,
    )


def _check_language_is_known(request: BatchRequest) -> None:
    from stapes.devices.families import expected_abilities
    from stapes.model.refusals import no_language

    abilities = expected_abilities(request.model)
    if not abilities.detects_language and len(Options(**request.options).languages) != 1:
        raise no_language(str(request.model), abilities, "{language} in `output_name`")


def _without_existing(
    jobs: list[BatchJob], stream: Path | None, options: dict[str, Any]
) -> tuple[list[BatchJob], list[BatchJob]]:
    if stream is not None:
        raise OptionError("`skip_existing` needs files to look for: add `output_dir` DIR")
    from stapes.batch.existing import sort_out

    return sort_out(jobs, Options(**options))


def _check_save(path: Path) -> None:
    if str(path) == "-" or is_output_stream(path):
        raise OptionError(f"`save` needs a regular file, not {path}")
    check_file(path)
    if path.exists():
        from stapes.checkpoints.signatures import READABLE, Format, identify, reading

        with reading(path):
            if identify(path) not in (*READABLE, Format.EMPTY):
                raise OptionError(f"{path}: `save` replaces only a model, and this is none; name a new file")
    check_folder(path.parent, path)


def _prepare_outputs(request: BatchRequest, jobs: list[BatchJob], stream: Path | None) -> None:
    if stream is not None:
        check_file(stream)
    elif isinstance(request.output_dir, Path):
        for folder in dict.fromkeys(Path(path).parent for job in jobs for path in job.files.values()):
            make_folder(folder)
    elif target := request.output_dir or request.output:  # one file, or a store, which needs no folders
        check_folder(request.output_folder, target)


def _options_for(request: BatchRequest, formats: tuple[str, ...]) -> dict[str, Any]:
    check_options_apply(formats, request.limits)
    has_speakers = request.options.get("diarize") or request.options.get("dialogue")
    if "rttm" in formats and not has_speakers and not all(map(is_saved, request.inputs)):
        from stapes.writers.rttm import NEEDS_SPEAKERS

        raise OptionError(NEEDS_SPEAKERS)
    if any(map(needs_word_timestamps, formats)):
        return {"word_timestamps": True} | request.options
    return request.options


def _speaker_files(request: BatchRequest, found: FoundInputs) -> tuple[str, ...]:
    """Return the files if together they are one dialogue. The recordings of an archive are each their own."""
    names = found.names
    if (
        not request.options.get("dialogue")
        or len(names) < 2
        or found.has_folders
        or any(map(is_saved, names))
    ):
        return ()
    if request.output_dir is not None:
        if len(names) > MAX_SPEAKERS or not all(map(inputs.is_mono, names)):
            return ()
        found.notes.append(
            f"the {len(names)} files are mono, so they are taken as the speakers of one dialogue"
        )
    if len(names) > MAX_SPEAKERS:
        raise OptionError(
            f"a dialogue has {MAX_SPEAKERS} files at most; for a transcript of each, add `output_dir` DIR"
        )
    if (speakers := request.options.get("speakers")) and len(speakers) != len(names):
        raise OptionError(
            f"`speakers` has {len(speakers)} names for {len(names)} files; "
            "if each file is a whole dialogue, add `output_dir` DIR"
        )
    return tuple(names)


def _named(stems: list[Path], pattern: str | None) -> "list[tuple[Path, NameGap | None]]":
    if pattern is None:
        return [(one, None) for one in stems]
    from stapes.batch.name_templates import NameTemplate

    return [*map(NameTemplate.parse(pattern).apply, stems)]


def _destinations(
    request: BatchRequest, found: FoundInputs, speaker_files: tuple[str, ...], formats: tuple[str, ...]
) -> tuple[Path | None, list[BatchJob]]:
    """Return the stream that takes the transcripts, if they go to no files, and a job for each."""
    names = [" + ".join(speaker_files)] if speaker_files else found.names
    if (folder := request.output_dir) is not None:
        if isinstance(folder, Path) and folder.exists() and not folder.is_dir():
            raise OutputError(f"{folder}: cannot write: it is not a folder")
        stems = [joint_name(speaker_files)] if speaker_files else transcript_names(found.names, found.places)
        return None, [
            BatchJob(name, {format: folder / f"{base}.{format}" for format in formats}, speaker_files, gap)
            for name, (base, gap) in zip(names, _named(stems, request.output_name), strict=True)
        ]
    if request.output_name is not None:
        raise OptionError(
            "`output_name` needs a folder: add `output_dir` DIR, which may be the recordings' own"
        )
    if len(formats) > 1:
        raise OptionError("several formats need a folder: add `output_dir` DIR")
    output = STDOUT if request.output is None or str(request.output) == "-" else request.output
    if is_output_stream(output):
        if formats[0] == "docx":
            raise OptionError("docx is not text, and needs a file: add `output` FILE or `output_dir` DIR")
        if len(names) > 1 and formats[0] not in _JOINABLE_FORMATS:
            raise OptionError(
                f"several recordings cannot share one {formats[0]} output: use `output_dir` DIR"
            )
        return Path(output), [BatchJob(name, {}, speaker_files) for name in names]
    if len(names) > 1:
        raise OptionError(f"several recordings cannot share the file {output}: use `output_dir` DIR")
    return None, [BatchJob(name, {formats[0]: output}, speaker_files) for name in names]
