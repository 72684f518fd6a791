"""Where each transcript will go, decided and checked before the model is loaded."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stapes.batch import inputs
from stapes.batch.naming import STDIN, joint_name, transcript_names
from stapes.batch.outputs import (
    STDOUT,
    check_file,
    check_folder,
    check_store,
    identity,
    make_folder,
    model_files,
)
from stapes.cli.request import Request
from stapes.errors import AudioError, OptionError, OutputError, StapesError
from stapes.options import MAX_SPEAKERS
from stapes.util.storage import Url
from stapes.writers import SUBTITLE_FORMATS, format_of
from stapes.writers.destination import is_stream

# The formats in which several transcripts in a row can still be told apart.
_JOINABLE_FORMATS = ("txt", "json")


@dataclass(frozen=True)
class Job:
    audio: str
    """The recording's name; or what messages call the files of a dialogue."""
    files: dict[str, Path | Url]
    """By format. Empty if the transcript goes to the plan's stream."""
    voices: tuple[str, ...] = ()
    """The files of a dialogue that has one for each speaker."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.voices or (self.audio,)


@dataclass(frozen=True, kw_only=True)
class Plan:
    jobs: list[Job]
    refused: list[StapesError]
    """Why each of the other inputs cannot be done."""
    stream: Path | None
    """The pipe or device that takes every transcript as it is made."""
    formats: tuple[str, ...]
    several: bool
    notes: list[str]
    options: dict[str, Any]
    """Those of the request, and what the formats call for."""
    limits: dict[str, Any]


def make_plan(request: Request) -> Plan:
    """Raises what dooms the whole run. Creates the output folder if there is something to put in it."""
    found = inputs.find(request.inputs, request.output_dir)
    formats = request.formats or (format_of(request.output or "") or "txt",)
    options = _options_for(request, formats)
    voices = _voices(request, found)
    stream, wanted = _destinations(request, found, voices, formats)
    _refuse_overwriting(request, wanted)
    if request.save is not None:
        if str(request.save) == "-" or is_stream(request.save):
            raise OptionError(f"--save needs a regular file, not {request.save}")
        check_file(request.save)
        check_folder(request.save.parent, request.save)

    jobs: list[Job] = []
    refused: list[StapesError] = [*found.errors]
    for job in wanted:
        try:
            for name in job.inputs:
                inputs.check(name)
            for path in job.files.values():
                if isinstance(path, Path):
                    check_file(path)
        except (AudioError, OutputError) as error:
            refused.append(error)
        else:
            jobs.append(job)
    if jobs and stream is not None:
        check_file(stream)
    elif jobs and isinstance(url := request.output_dir or request.output, Url):
        check_store(url if request.output_dir else url.parent, url)
    elif jobs and request.output is not None:
        check_folder(Path(os.path.realpath(request.output)).parent, Path(request.output))
    elif jobs and request.output_dir is not None:
        for folder in dict.fromkeys(Path(path).parent for job in jobs for path in job.files.values()):
            make_folder(folder)
    return Plan(
        jobs=jobs,
        refused=refused,
        stream=stream,
        formats=formats,
        several=len(wanted) > 1,
        notes=found.notes,
        options=options,
        limits=request.limits,
    )


def _options_for(request: Request, formats: tuple[str, ...]) -> dict[str, Any]:
    if any(format in SUBTITLE_FORMATS for format in formats):
        return {"word_timestamps": True} | request.options  # cues are cut and timed by their words
    if request.limits:
        flag = "--" + next(iter(request.limits)).replace("_", "-")
        raise OptionError(f"{flag} shapes only subtitles: add --format srt or --format vtt")
    return request.options


def _voices(request: Request, found: inputs.Found) -> tuple[str, ...]:
    """The files, if together they are one dialogue. The recordings of an archive are each their own."""
    names = found.names
    if not request.options.get("dialogue") or len(names) < 2 or found.has_folders:
        return ()
    if request.output_dir is not None:
        if len(names) > MAX_SPEAKERS or not all(map(inputs.is_mono, names)):
            return ()
        found.notes.append(
            f"the {len(names)} files are mono, so they are taken as the speakers of one dialogue"
        )
    if len(names) > MAX_SPEAKERS:
        raise OptionError(
            f"a dialogue has {MAX_SPEAKERS} files at most; for a transcript of each, add --output-dir DIR"
        )
    if (speakers := request.options.get("speakers")) and len(speakers) != len(names):
        raise OptionError(
            f"--speakers has {len(speakers)} names for {len(names)} files; "
            "if each file is a whole dialogue, add --output-dir DIR"
        )
    return tuple(names)


def _destinations(
    request: Request, found: inputs.Found, voices: tuple[str, ...], formats: tuple[str, ...]
) -> tuple[Path | None, list[Job]]:
    names = [" + ".join(voices)] if voices else found.names
    if (folder := request.output_dir) is not None:
        if str(folder) == "-" or (format_of(folder) and not folder.is_dir()):
            raise OptionError(f"-o and --output-dir take a folder; did you mean --output {folder}?")
        if isinstance(folder, Path) and folder.exists() and not folder.is_dir():
            raise OutputError(f"{folder}: cannot write: it is not a folder")
        stems = [joint_name(voices)] if voices else transcript_names(found.names, found.places)
        return None, [
            Job(name, {format: folder / f"{stem}.{format}" for format in formats}, voices)
            for name, stem in zip(names, stems, strict=True)
        ]
    if len(formats) > 1:
        raise OptionError("several formats need a folder: add --output-dir DIR")
    output = STDOUT if request.output is None or str(request.output) == "-" else request.output
    if isinstance(output, Path) and (output == STDOUT or is_stream(output)):
        if len(names) > 1 and formats[0] not in _JOINABLE_FORMATS:
            raise OptionError(
                f"several recordings cannot share one {formats[0]} output: use --output-dir DIR"
            )
        return output, [Job(name, {}, voices) for name in names]
    if len(names) > 1:
        raise OptionError(f"several recordings cannot share the file {output}: use --output-dir DIR")
    return None, [Job(name, {formats[0]: output}, voices) for name in names]


def _refuse_overwriting(request: Request, jobs: list[Job]) -> None:
    taken = {identity(file): "the model" for file in model_files(request.model)}
    taken |= {identity(path): role for path, role in request.sources.items()}
    for name in (name for job in jobs for name in job.inputs):
        if name != STDIN:
            taken[identity(name if isinstance(name, Url) else Path(name))] = f"the recording {name}"
        else:
            with suppress(OSError):  # standard input may be redirected from a file
                taken[os.fstat(0).st_dev, os.fstat(0).st_ino] = "the recording on standard input"
    outputs = [path for job in jobs for path in job.files.values()]
    for path in filter(None, [request.save, *outputs]):
        same = identity(path)
        if same in taken and (isinstance(path, Url) or not is_stream(path)):
            raise OptionError(f"{path}: writing there would overwrite {taken[same]}")
        taken[same] = "the saved model" if path is request.save else f"the transcript {path}"
