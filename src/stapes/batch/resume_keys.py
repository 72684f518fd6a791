"""Resume keys: all that a job's transcripts depend on, as text. Saved work counts only under the same key.

Later versions must make the same keys, so neither the version nor an option left alone is in them.
"""

import dataclasses
import json
import zlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stapes.batch.jobs import BatchJob
from stapes.batch.model_paths import model_paths, paths_by_name
from stapes.batch.naming import STDIN
from stapes.batch.plan import BatchPlan
from stapes.languages import usual_script
from stapes.options import LoadOptions, Options
from stapes.util.fingerprints import fingerprint, full_stamp
from stapes.writers import FormatOptions

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


class ResumeKeys:
    """The keys of one run. Each is made when it is wanted, since the settings may hold a long glossary."""

    def __init__(self, plan: BatchPlan) -> None:
        self._is_wanted = any(job.files for job in plan.jobs)
        self._fingerprints: dict[str, str | None] = {}
        files = (model_paths, paths_by_name) if self._is_wanted else ()
        self._settings = [*dict.fromkeys(_settings(plan, files_of) for files_of in files)]

    def __bool__(self) -> bool:
        return self._is_wanted

    def fingerprint(self, job: BatchJob) -> str | None:
        """Return that of a job's recordings, as they were when it was first asked for.

        It is None for a job that cannot be resumed: one from a pipe, or whose transcript goes to no file.
        """
        if job.audio not in self._fingerprints:
            can_resume = job.files and STDIN not in job.inputs
            self._fingerprints[job.audio] = fingerprint(job.inputs) if can_resume else None
        return self._fingerprints[job.audio]

    def forget_fingerprint(self, job: BatchJob) -> None:
        self._fingerprints.pop(job.audio, None)

    def key(self, job: BatchJob) -> str:
        return f"{self.fingerprint(job)}{self._settings_digest}"

    def earlier_keys(self, job: BatchJob) -> list[str]:
        """Return the keys that 0.1.0 gave a job, which do not cover the recordings' content."""
        stamps = json.dumps([*map(full_stamp, job.inputs)])
        return [stamps + settings for settings in self._settings]

    @cached_property
    def _settings_digest(self) -> str:
        import hashlib

        return hashlib.sha256(self._settings[0].encode()).hexdigest()


def _settings(plan: BatchPlan, files_of: Callable[[str | Path], list[Path]]) -> str:
    request = plan.request
    model = [
        sorted(filter(None, map(full_stamp, files_of(part)))) or str(part) for part in request.model_parts
    ]
    without_effect: dict[str, Any] = {"threads": None, "cache_dir": None, "offline": False}  # on the text
    running = LoadOptions(**request.load_options | without_effect)
    options = Options(**plan.options)
    if language := options.language:  # zh-CN shares the key of zh
        for code in options.scripts:
            language = language.replace(f"{code}-{usual_script(code)}", code)
        options = dataclasses.replace(options, language=language)
    chosen = _chosen(running) | _chosen(FormatOptions(**request.limits))
    chosen |= _chosen(dataclasses.replace(options, voices=None)) | _speaker_files(options)
    chosen |= {"speakers": request.new_names} if request.new_names else {}
    return json.dumps([model, chosen], sort_keys=True)


def _speaker_files(options: Options) -> dict[str, object]:
    """Return what tells whether the samples of voices, or the speaker model, have changed."""
    if not options.diarize:
        return {}
    from stapes.util.voice_samples import voice_samples

    model = options.speaker_model and fingerprint(paths_by_name(options.speaker_model))
    voices = [
        (name, zlib.crc32(one) if isinstance(one, bytes) else fingerprint([one]))
        for name, one in voice_samples(options.voices)
    ]
    return {"speaker_model": model, "voices": voices}


def _chosen(options: "DataclassInstance") -> dict[str, object]:
    """Return the fields that differ from their defaults. JSON makes a list and a tuple the same."""
    fields = ((one.name, getattr(options, one.name), one.default) for one in dataclasses.fields(options))
    return {name: value for name, value, default in fields if json.dumps(value) != json.dumps(default)}
