"""Thinned padding, stored or computed, and the check that a model bears it."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import stapes
from stapes.audio.mel import log_mel
from stapes.checkpoints import locate
from stapes.engines.native.padding import store_padding
from stapes.engines.native.padding_check import Drift
from stapes.model.layout import Padding, lay_out, stem_length
from tests.support.sample_text import SAMPLE_WORDS, words


@pytest.fixture(scope="module")
def engine():
    return stapes.load("tiny", engine="native").scheduler.engine


@pytest.fixture(params=["stored", "computed"])
def padding(request, engine):
    return engine.padding if request.param == "stored" else Padding(engine.padding.owners)


@pytest.mark.parametrize("stem", [4, 300, 1400, 1451])
def test_each_position_weighs_as_much_as_the_frames_that_it_stands_for(padding, stem):
    layout = lay_out(stem, 1500, padding)
    stored = len(layout.padding[0]) if padding.states else 0
    assert len(layout.bias) == len(layout.positions) + stored < stem + 170
    np.testing.assert_allclose(np.exp(layout.bias), np.bincount(layout.position_of_frame), rtol=1e-5)
    assert layout.positions[:stem].tolist() == list(range(stem))
    assert layout.position_of_frame[layout.positions].tolist() == list(range(len(layout.positions)))
    assert layout.sources.tolist() == lay_out(stem, 1500).sources[layout.positions].tolist()


def test_stored_padding_barely_moves_the_encoding(samples, engine):
    network, clip = stapes.load("tiny", precision="f32").scheduler.engine.runner.network, samples[:50_000]
    stem = stem_length(len(clip), 1500)
    mel = log_mel(clip, 80, 2 * stem)[None]
    exact, thinned = (
        network.encode(mel, lay_out(stem, 1500, one))[0, :stem] for one in (None, engine.padding)
    )
    assert np.linalg.norm(thinned - exact) < 0.1 * np.linalg.norm(exact)


def test_computed_padding_is_exact_where_the_positions_of_an_entry_are_alike(samples):
    network = stapes.load("tiny", precision="f32").scheduler.engine.runner.network
    owners = np.arange(1500, dtype=np.int32) // 20
    owners[-1] = owners.max() + 1
    stem = stem_length(50_000, 1500)
    layout = lay_out(stem, 1500, Padding(owners))
    alike = network.weights.audio_positional[layout.positions[layout.position_of_frame]]
    network = replace(network, weights=network.weights._replace(audio_positional=alike))
    mel = log_mel(samples[:50_000], 80, 2 * stem)[None]
    exact = network.encode(mel, lay_out(stem, 1500))[0]
    assert len(layout.positions) < 300
    np.testing.assert_allclose(network.encode(mel, layout)[0, layout.position_of_frame], exact, atol=2e-3)


def test_computed_padding_gives_the_words_and_times_of_the_whole_window(samples, monkeypatch, tmp_path):
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path))
    monkeypatch.setenv("STAPES_VARIANTS", json.dumps({"tiny": {"padding": "computed"}}))
    model = stapes.load("tiny", engine="native")
    assert model.scheduler.engine.padding.states == []
    thinned, exact = (model.transcribe(samples, word_timestamps=True, exact=one) for one in (False, True))
    assert words(thinned.text) == SAMPLE_WORDS
    starts = [[word.start for one in result.segments for word in one.words] for result in (thinned, exact)]
    moved_s = np.abs(np.subtract(*starts))
    assert (np.median(moved_s), moved_s.max()) == (0, pytest.approx(0, abs=0.2))


def test_a_model_that_thinning_harms_gets_whole_windows_and_says_so_once(tmp_path, monkeypatch, samples):
    """Here the harm is done by storing noise for the padding."""

    def noise(*arguments):
        owners, states = store_padding(*arguments)
        return Padding(
            owners, [np.random.default_rng(0).normal(0, 2, one.shape).astype("f4") for one in states]
        )

    folder = shutil.copytree(locate("tiny").path, tmp_path / "model")
    monkeypatch.setattr("stapes.engines.native.padding.store_padding", noise)
    with pytest.warns(stapes.StapesWarning, match="all 30 s of each window"):
        assert stapes.load(folder, engine="native").scheduler.engine.padding is None
    model = stapes.load(folder, engine="native")
    assert model.scheduler.engine.padding is None
    assert words(model.transcribe(samples).text) == SAMPLE_WORDS


@pytest.mark.parametrize(
    ("drift", "is_harmless"),
    [
        (Drift(0.01, 0.02), True),
        (Drift(0.3, 0.2), False),
        (Drift(0.3, -0.2), True),
        (Drift(np.nan, np.nan), False),
    ],
)
def test_a_change_for_the_better_is_harmless(drift, is_harmless):
    assert drift.is_harmless == is_harmless
