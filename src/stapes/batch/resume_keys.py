"""Resume keys: all that a job's transcripts depend on, as text. Saved work counts only under the same key.

Later versions must make the same keys, so neither the version nor an option left alone is in them.
"""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from stapes.batch.model_paths import model_paths, paths_by_name
from stapes.batch.naming import STDIN
from stapes.batch.plan import BatchPlan
from stapes.languages import usual_script
from stapes.options import LoadOptions, Options
from stapes.util.storage import location_of, resolved, stamp_of
from stapes.writers import CueLimits

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def resume_keys(plan: BatchPlan) -> dict[str, list[str]]:
    """Return, for each recording that can be resumed, its key and then any that earlier versions gave it.

    A pipe cannot be resumed, nor can a transcript that goes to no file.
    """
    stamps = {
        job.audio: [*map(_stamp, job.inputs)] for job in plan.jobs if job.files and STDIN not in job.inputs
    }
    if not stamps:
        return {}
    settings = dict.fromkeys(_settings(plan, files_of) for files_of in (model_paths, paths_by_name))
    return {
        name: [json.dumps(stamp) + one for one in settings] for name, stamp in stamps.items() if all(stamp)
    }


def _settings(plan: BatchPlan, files_of: Callable[[str | Path], list[Path]]) -> str:
    request = plan.request
    model = [sorted(filter(None, map(_stamp, files_of(part)))) or str(part) for part in request.model_parts]
    running = dataclasses.replace(LoadOptions(**request.load_options), threads=None)  # no effect on the text
    options = Options(**plan.options)
    if language := options.language:  # zh-CN shares the key of zh
        for code in options.scripts:
            language = language.replace(f"{code}-{usual_script(code)}", code)
        options = dataclasses.replace(options, language=language)
    chosen = _chosen(running) | _chosen(options) | _chosen(CueLimits(**request.limits))
    return json.dumps([model, chosen], sort_keys=True)


def _chosen(options: "DataclassInstance") -> dict[str, object]:
    """Return the fields that differ from their defaults. JSON makes a list and a tuple the same."""
    fields = ((one.name, getattr(options, one.name), one.default) for one in dataclasses.fields(options))
    return {name: value for name, value, default in fields if json.dumps(value) != json.dumps(default)}


def _stamp(name: str | Path) -> tuple[str, int | None, int | str] | None:
    """Return a file's full name, size and version, or None if a change of it would not show."""
    try:
        size, version = stamp_of(location := location_of(name))
    except OSError:
        return None
    return None if version is None else (str(resolved(location)), size, version)
