"""Imports point down, and heavy libraries load only when the work needs them."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import stapes

PACKAGE = Path(stapes.__file__).parent
LAYERS = [
    {"errors", "languages", "units", "results", "_kernels"},
    {"options", "util"},
    {"ops", "hardware"},
    {"model", "audio", "writers"},
    {"checkpoints", "vad", "desktop", "search"},
    {"graphs"},
    {"conversion"},
    {"engines"},
    {"devices", "pipeline"},
    {"dialogue", "live", "diagnostics"},
    {"api"},
    {"batch", "datasets", "compat", "serve", "dictation"},
    {"cluster", "evaluate"},
    {"train"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}
PARTS = {path.name.partition(".")[0] for path in PACKAGE.iterdir()}
ON_DEMAND = {"av", "huggingface_hub", "rich", "soxr", "tiktoken"}


def imported_parts(source, package):
    """The parts of stapes that a module imports, anywhere in its text."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    paths = [f"{name}.".split(".") for name in names]
    return {part if part in PARTS else "__init__" for top, part, *_ in paths if top == "stapes"}


def loaded_by(*arguments):
    """The top-level modules that a new interpreter loads."""
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    lines = [line for line in log.splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_every_form_of_import_is_seen():
    source = """
import numpy, stapes.api
from stapes import cli, load
from ..model import whisper
def later():
    from stapes.engines.cpu import CpuPlan
"""
    assert imported_parts(source, "stapes.ops") == {"api", "cli", "__init__", "model", "engines"}


def test_imports_point_down():
    upward = []
    for path in sorted(PACKAGE.rglob("*.py")):
        place = path.relative_to(PACKAGE)
        part = place.parts[0].removesuffix(".py")
        assert part in HEIGHT, f"give {part} a place in LAYERS"
        imported = imported_parts(path.read_bytes(), ".".join(("stapes", *place.parent.parts)))
        upward += [f"{place} imports {other}" for other in imported if HEIGHT[other] > HEIGHT[part]]
    assert not upward


@pytest.mark.parametrize("arguments", [("-c", "import stapes"), ("-m", "stapes", "--help")], ids=" ".join)
def test_starting_loads_nothing_heavy(arguments):
    loaded = loaded_by(*arguments)
    assert "stapes" in loaded
    assert not loaded & {"numpy", *ON_DEMAND}


def test_a_plain_wav_and_a_cached_model_need_only_numpy(sample):
    stapes.load("tiny")  # fills the cache
    loaded = loaded_by("-m", "stapes", "--model", "tiny", sample)
    assert "numpy" in loaded
    assert not loaded & ON_DEMAND
