"""Recognising how a dataset is laid out: manifests, folders of splits, or sidecar texts."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from stapes.datasets.manifests import manifest_rows
from stapes.datasets.paths import is_media
from stapes.datasets.references import reference_rows
from stapes.datasets.rows import Problem, Row, split_name
from stapes.datasets.sidecars import TEXT_SUFFIXES, Sidecar, find_sidecars
from stapes.errors import OptionError
from stapes.util.notices import notify
from stapes.util.output_files import is_own_output

_MANIFEST_SUFFIXES = (".jsonl", ".csv", ".tsv", ".json")
_USUAL_SPLITS = ("train", "validation", "test")
_USUAL_MANIFESTS = ("manifest", "metadata", "validated")


class LayoutScan:
    """One pass over a dataset's files, which finds its rows and opens no recording."""

    def __init__(self, splits: Collection[str | None], languages: Collection[str]) -> None:
        self._languages = languages
        self._splits = {name and split_name(name) for name in splits}
        self._visited: set[str] = set()
        self._passed_over = defaultdict[str, list[Path]](list)
        self._uncorrected: list[Path] = []
        self._rows_seen = 0
        self.splits_seen: set[str | None] = set()
        self.cut: set[Path] = set()
        """The recordings that manifests cut into rows, whether or not those rows are wanted."""

    def rows(self, path: Path) -> Iterator[Row | Problem]:
        if not path.exists():
            raise OptionError(f"{path}: no such file or folder")
        yield from self._folder(path, None) if path.is_dir() else self._file(path)
        for what, paths in self._passed_over.items():
            message = f"{path}: passed over {what}: {len(paths)}, such as {paths[0].relative_to(path)}"
            notify(message)
        if paths := self._uncorrected:
            notify(f"references that stapes wrote and nobody has corrected: {len(paths)}, such as {paths[0]}")

    def _references(self, audio: Path, sidecars: list[Sidecar], split: str | None) -> Iterator[Row | Problem]:
        if self._wanted(split):
            self._uncorrected += [one.path for one in sidecars if is_own_output(one.path)]
            yield from reference_rows(audio, sidecars, split, self._languages)

    def _wanted(self, split: str | None) -> bool:
        self._rows_seen += 1
        self.splits_seen.add(split)
        return not self._splits or split in self._splits

    def _file(self, path: Path) -> Iterator[Row | Problem]:
        if is_media(path) or path.suffix.lower() in TEXT_SUFFIXES:
            for audio, sidecars in find_sidecars(_entries(path.parent)).items():
                if named_texts := [
                    one for one in sidecars if path.samefile(audio) or path.samefile(one.path)
                ]:
                    return self._references(audio, named_texts, None)
            if path.suffix.lower() != ".txt":  # which may be a manifest
                lacking = ".srt, .vtt or .txt" if is_media(path) else "recording"
                raise OptionError(f"{path}: there is no {lacking} of the same name beside it")
        # Asked for the test rows of test.tsv, it gives them. Otherwise a file's name means nothing.
        named = split_name(path.stem)
        return manifest_rows(path, named if self._splits == {named} else None, self._wanted, self.cut)

    def _folder(self, folder: Path, split: str | None) -> Iterator[Row | Problem]:
        if (real := os.path.realpath(folder)) in self._visited:
            return
        self._visited.add(real)
        entries = _entries(folder)
        files = [path for path in entries if not path.is_dir()]
        for manifests in _manifests(files):
            seen_before = self._rows_seen
            for manifest in manifests:
                yield from manifest_rows(manifest, _split_of(manifest.stem) or split, self._wanted, self.cut)
            if self._rows_seen > seen_before:  # small releases of Common Voice have empty splits
                return
        yield from self._pairs(files, split)
        for inner in sorted(set(entries) - set(files)):
            yield from self._folder(inner, _split_of(inner.name) or split)

    def _pairs(self, files: list[Path], split: str | None) -> Iterator[Row | Problem]:
        pairs = find_sidecars(files)
        for audio, sidecars in pairs.items():
            if not sidecars:
                self._passed_over["recordings with no .srt, .vtt or .txt of their name"].append(audio)
            else:
                yield from self._references(audio, sidecars, split)
        used = {sidecar.path for sidecars in pairs.values() for sidecar in sidecars}
        for path in files:
            if pairs and path.suffix.lower() in TEXT_SUFFIXES and path not in used:
                self._passed_over["texts with no recording of their name"].append(path)


def _manifests(files: list[Path]) -> Iterator[list[Path]]:
    """Yield the sets of manifests that could each describe the folder, the best first."""
    named = defaultdict[str, list[Path]](list)
    for path in files:
        # Many programs leave a metadata.json that is no manifest.
        if path.suffix.lower() in _MANIFEST_SUFFIXES and path.name != "metadata.json":
            named[_split_of(path.stem) or path.stem.lower()].append(path)
    for names in (_USUAL_SPLITS, *([name] for name in _USUAL_MANIFESTS)):
        if rivals := next((named[name] for name in names if len(named[name]) > 1), None):
            raise OptionError(f"{rivals[0]} and {rivals[1].name} could each be the manifest: name one")
        yield [path for name in names for path in named[name]]


def _split_of(name: str) -> str | None:
    split = split_name(name.lower().removesuffix("_manifest"))
    return split if split in _USUAL_SPLITS else None


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
