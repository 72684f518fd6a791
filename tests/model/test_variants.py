"""The table of variants, and overriding it."""

import pytest

import stapes
from stapes.checkpoints import locate, read_checkpoint
from stapes.model.variants import VARIANTS, variant_of, whisper_dims


@pytest.mark.parametrize("name", VARIANTS)
def test_each_shape_finds_its_own_entry(name):
    assert variant_of(VARIANTS[name].dims).name == name


def test_a_real_checkpoint_finds_its_entry():
    assert variant_of(read_checkpoint(locate("tiny")).dims) == VARIANTS["tiny"]


def test_an_unknown_shape_gets_no_approximation():
    whole, pruned = variant_of(whisper_dims(256, 3, 3)), variant_of(whisper_dims(256, 3, 1))
    assert (whole.name, whole.padding, whole.screened_vocabulary) == ("other", "whole", False)
    assert (whole.translates, pruned.translates) == (True, False)


def test_each_approximation_is_switched_on_its_own_even_with_packed_weights(monkeypatch):
    def approximations(overrides):
        monkeypatch.setenv("STAPES_VARIANTS", overrides)
        engine = stapes.load("tiny", engine="native").scheduler.engine
        return engine.padding is not None, bool(engine.runner.network.weights.token_embedding.screened)

    assert approximations('{"tiny": {"padding": "whole"}}') == (False, True)
    assert approximations('{"tiny": {"screened_vocabulary": false}}') == (True, False)
    assert approximations('{"base": {"screened_vocabulary": false}}') == (True, True)


@pytest.mark.parametrize(
    "text", ["tiny", "[]", '{"tinny": {}}', '{"tiny": {"padding": true}}', '{"tiny": {"thin": true}}']
)
def test_a_mistaken_override_is_refused(monkeypatch, text):
    monkeypatch.setenv("STAPES_VARIANTS", text)
    with pytest.raises(stapes.OptionError, match="STAPES_VARIANTS"):
        variant_of(VARIANTS["tiny"].dims)
