"""Choosing among kernel sets, on CPUs that are described rather than present."""

import pytest

import stapes
from stapes.ops import cross_check, machine
from stapes.ops.machine import choose_kernel_set, kernel_sets
from stapes.ops.native import NativeOps

LAPTOP = ["avx2-vnni", "avx2", "portable"]
GRAVITON = ["neon-i8mm", "neon-dot", "neon-base", "portable"]


@pytest.fixture
def cpu(monkeypatch):
    """Return a function that describes the CPU, and returns the list of the checks that are then made."""

    def describe(names, *, isa="", faulty=()):
        checks = []

        def sets_agree(*pair):
            checks.append(pair)
            return not set(pair) & set(faulty)

        monkeypatch.setattr(machine, "kernel_sets", lambda: dict.fromkeys(names, ("int8", "f32")))
        monkeypatch.setattr(cross_check, "sets_agree", sets_agree)
        monkeypatch.setenv("STAPES_ISA", isa)
        return checks

    machine._passes_check.cache_clear()
    yield describe
    machine._passes_check.cache_clear()


@pytest.mark.parametrize(
    ("names", "isa", "chosen"),
    [
        (LAPTOP, "", "avx2-vnni"),
        (LAPTOP, "avx2", "avx2"),
        (LAPTOP, " AVX2-VNNI", "avx2-vnni"),
        (["avx512-vnni", "avx512-base", *LAPTOP], "avx512", "avx512-vnni"),
        (GRAVITON, "neon", "neon-i8mm"),
        (GRAVITON, "neon-dot", "neon-dot"),
    ],
)
def test_an_exact_name_wins_over_a_family(cpu, names, isa, chosen):
    cpu(names, isa=isa)
    assert choose_kernel_set("int8") == chosen


@pytest.mark.parametrize(("names", "wanted"), [(GRAVITON, [("neon-i8mm", "neon-dot")]), (LAPTOP, [])])
def test_only_a_set_that_has_not_run_on_hardware_is_checked_and_only_once(cpu, names, wanted):
    checks = cpu(names)
    assert choose_kernel_set("int8") == choose_kernel_set("f32") == names[0]
    assert checks == wanted


@pytest.mark.parametrize("isa", ["", "neon"])
def test_a_set_that_fails_its_check_gives_way_and_says_so_once(cpu, isa):
    cpu(GRAVITON, isa=isa, faulty=["neon-i8mm"])
    with pytest.warns(stapes.StapesWarning, match="neon-i8mm disagrees with neon-dot") as caught:
        assert choose_kernel_set("int8") == choose_kernel_set("f32") == "neon-dot"
    assert len(caught) == 1


def test_a_forced_set_that_fails_its_check_is_refused(cpu):
    cpu(GRAVITON, isa="neon-i8mm", faulty=["neon-i8mm"])
    with pytest.warns(stapes.StapesWarning), pytest.raises(stapes.OptionError, match="gives wrong results"):
        choose_kernel_set("int8")


@pytest.mark.parametrize("name", kernel_sets())
def test_the_check_passes_every_set_here(name):
    assert cross_check.sets_agree(name, "portable")


@pytest.mark.parametrize("operation", ["linear", "attention"])
@pytest.mark.parametrize("factor", [0, -1, float("nan")])
def test_the_check_notices_one_wrong_row_of_one_tile(monkeypatch, operation, factor):
    def faulty_ops(name, *settings):
        ops = NativeOps("portable", *settings)
        right = getattr(ops, operation)

        def wrong(x, *arguments):
            result = right(x, *arguments)
            if x.shape[1] == 6:
                result[0, 5] *= factor
            return result

        if name == "faulty":
            setattr(ops, operation, wrong)
        return ops

    monkeypatch.setattr(cross_check, "NativeOps", faulty_ops)
    assert not cross_check.sets_agree("faulty", "portable")
