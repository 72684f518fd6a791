"""Every kernel set transcribes the sample. Emulated CPUs run this too, so it imports little."""

import platform

import pytest

import stapes
from stapes.ops.machine import choose_kernel_set, kernel_sets
from tests.support.sample_text import SAMPLE_WORDS, words

SETS = kernel_sets()
BEST_FIRST = [
    *("avx512-bf16", "avx512-vnni", "avx2-vnni", "avx512-base", "avx2"),
    *("neon-i8mm", "neon-dot", "neon-base"),
    "portable",
]
PRESENT = {
    family: [name for name in BEST_FIRST if name in SETS and name.startswith(family)]
    for family in ("avx512", "avx2", "neon", "portable")
}


def transcribed_words(model, sample):
    return words(model.transcribe(sample, beam_size=1, language="en").text)


def test_the_kernels_were_compiled():
    """Without them, the tests of every kernel set would have nothing to run on."""
    assert "portable" in SETS, "install again with STAPES_STRICT=1 to see why the kernels did not build"
    if platform.machine().lower() in ("aarch64", "arm64"):
        assert "neon-base" in SETS


@pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")
@pytest.mark.parametrize(("name", "precision"), [(name, each) for name in SETS for each in SETS[name]])
def test_a_kernel_set_transcribes(monkeypatch, sample, name, precision):
    monkeypatch.setenv("STAPES_ISA", name)
    model = stapes.load("tiny", precision=precision)
    assert (model.kernels, model.precision) == (name, precision)
    assert transcribed_words(model, sample) == SAMPLE_WORDS


def test_numpy_transcribes_with_a_warning(monkeypatch, sample):
    monkeypatch.setenv("STAPES_ISA", "numpy")
    with pytest.warns(stapes.StapesWarning, match="slow NumPy path.*unset STAPES_ISA"):
        model = stapes.load("tiny")
    assert (model.kernels, model.precision) == ("numpy", "f32")
    assert transcribed_words(model, sample) == SAMPLE_WORDS


def test_the_best_set_is_the_default(monkeypatch):
    monkeypatch.delenv("STAPES_ISA", raising=False)
    assert [name for name in BEST_FIRST if name in SETS] == list(SETS)
    assert choose_kernel_set("int8") == next(iter(SETS))


@pytest.mark.parametrize(("family", "best"), [(key, names[0]) for key, names in PRESENT.items() if names])
def test_a_family_gives_its_best_member_unless_a_set_has_its_name(monkeypatch, family, best):
    monkeypatch.setenv("STAPES_ISA", family)
    assert choose_kernel_set("int8") == (family if family in SETS else best)


@pytest.mark.parametrize(
    "lacking",
    sorted({family for family, names in PRESENT.items() if not names} | {*BEST_FIRST} - SETS.keys()),
)
def test_a_set_that_this_cpu_lacks_is_refused(monkeypatch, lacking):
    monkeypatch.setenv("STAPES_ISA", lacking)
    with pytest.raises(stapes.OptionError, match=f"STAPES_ISA={lacking} cannot run here.*portable"):
        stapes.load("tiny")
