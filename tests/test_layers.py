"""Imports point down and never go in a circle, and heavy libraries load only when the work needs them."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import stapes

PACKAGE = Path(stapes.__file__).parent
LAYERS = [
    {"errors", "installation", "foreign_options", "languages", "units", "results", "version", "_kernels"},
    {"options", "call_options", "speaker_options", "util"},
    {"ops", "hardware"},
    {"model", "audio", "writers"},
    {"checkpoints", "vad", "desktop", "search"},
    {"graphs"},
    {"conversion"},
    {"engines"},
    {"devices", "pipeline"},
    {"dialogue", "diarization", "live", "diagnostics"},
    {"api"},
    {"batch"},
    {"__init__"},
    {"datasets", "compat", "serve", "dictation", "cluster"},
    {"evaluate"},
    {"train"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: path
    for path in PACKAGE.rglob("*.py*")
    if path.suffix != ".pyc"
}
ON_DEMAND = {
    "anyascii",
    "av",
    "charset_normalizer",
    "docx",
    "filelock",
    "huggingface_hub",
    "opencc",
    "psutil",
    "rapidfuzz",
    "rich",
    "soxr",
    "tiktoken",
    "tqdm",
}


def imported_modules(source, package):
    """Return the modules of stapes that a source imports, anywhere in its text, as keys of MODULES."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    paths = [tuple(name.split(".")[1:]) for name in names if name.partition(".")[0] == "stapes"]
    return {
        next(
            one for one in (path, (*path, "__init__"), path[:-1], (*path[:-1], "__init__")) if one in MODULES
        )
        for path in paths
    }


def imports():
    """Yield each module with each other one that it imports."""
    for module, path in MODULES.items():
        for other in imported_modules(path.read_bytes(), ".".join(("stapes", *module[:-1]))) - {module}:
            yield module, other


def circle(edges):
    """Return a circle of imports between the modules and folders of one package, if there is any."""
    graph = defaultdict(set)
    for module, other in edges:
        depth = next(at for at, (one, two) in enumerate(zip(module, other, strict=False), 1) if one != two)
        graph[module[:depth]].add(other[:depth])
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return {"/".join(node) for node in error.args[1]}
    return None


def loaded_by(*arguments):
    """Return the modules that a new interpreter loads."""
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    lines = [line for line in log.splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip() for line in lines}


def test_every_form_of_import_is_seen():
    source = """
import numpy, stapes.api
from stapes import cli, load
from ..model import whisper
def later():
    from stapes.engines.native.engine import NativeConfig
"""
    found = {"/".join(module) for module in imported_modules(source, "stapes.ops")}
    assert found == {"api", "cli/__init__", "__init__", "model/whisper", "engines/native/engine"}


def test_imports_point_down():
    assert {module[0] for module in MODULES} == HEIGHT.keys(), "give each part a place in LAYERS"
    assert not [(module, other) for module, other in imports() if HEIGHT[other[0]] > HEIGHT[module[0]]]


def test_no_imports_go_in_a_circle_between_modules_or_folders():
    through_folders = [(("a", "x", "one"), ("a", "y", "two")), (("a", "y", "three"), ("a", "x", "four"))]
    assert circle(through_folders) == {"a/x", "a/y"}
    assert circle(imports()) is None


def test_only_the_edge_of_the_library_touches_pythons_warnings():
    pattern = re.compile(r"warnings\.(warn\(|showwarning)")
    assert [module for module, path in MODULES.items() if pattern.search(path.read_text("utf-8"))] == [
        ("util", "notices")
    ]


@pytest.mark.parametrize("arguments", [("-c", "import stapes"), ("-m", "stapes", "--help")], ids=" ".join)
def test_starting_loads_nothing_heavy(arguments):
    loaded = loaded_by(*arguments)
    assert "stapes" in loaded
    assert not loaded & {"numpy", *ON_DEMAND}


def test_a_plain_wav_and_a_cached_model_need_only_numpy(sample):
    stapes.load("tiny")  # fills the cache
    loaded = loaded_by("-m", "stapes", "--model", "tiny", sample)
    assert "numpy" in loaded
    assert not loaded & {"numpy.ma", "numpy.random", "statistics"}  # np.unique and np.median load the first
    assert not loaded & ON_DEMAND
