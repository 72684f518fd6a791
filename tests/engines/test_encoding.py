"""Encoding as a request, and the frames that its positions stand for."""

import numpy as np

from stapes.engines import AlignRequest, EncodeRequest, Encoding, run_requests
from stapes.options import Options
from stapes.search.alignment import align_tokens


def test_a_position_shares_its_attention_among_its_frames():
    encoding = Encoding(np.array([0, 1, 1, 2, 1, 1], np.int32), thinned=True)
    attention = np.array([[0.2, 0.4, 0.4]], np.float32)
    np.testing.assert_allclose(encoding.over_frames(attention, 4), [[0.2, 0.1, 0.1, 0.4]])


def test_tokens_are_timed_in_frames_when_positions_are_merged(model):
    frames_of_position = [1] * 20 + [4] * 5 + [2] * 10  # three tokens of 20 frames each
    encoding = Encoding(np.repeat(np.arange(35, dtype=np.int32), frames_of_position), thinned=True)
    attention = np.repeat(np.eye(3, dtype=np.float32) / [[20], [5], [10]], [20, 5, 10], axis=1)
    spans = align_tokens(lambda head: encoding.over_frames(attention, 60), [(0, 0)], model.spec.dims)
    assert spans == [(0, 20), (20, 40), (40, 60)]


def test_the_engine_pauses_between_layers_and_maps_every_frame(model, samples):
    engine = model.scheduler.engine
    window, pauses = engine.admit(Options()), 0
    engine.submit(window, EncodeRequest(samples, thin=True))
    while not (answers := engine.advance()):
        pauses += 1
        assert engine.admit(Options()) is None
    text, frames = model.spec.tokenizer.encode(" The smallest bone"), len(samples) // 320
    alignment = run_requests(engine, {window: AlignRequest([model.spec.tokenizer.sot], text, frames)})[window]
    engine.release(window)

    positions = answers[window].position_of_frame
    assert pauses >= model.spec.dims.n_audio_layer
    assert (len(positions), answers[window].thinned) == (1500, True)
    np.testing.assert_array_equal(positions[:frames], np.arange(frames))
    np.testing.assert_array_equal(np.unique(positions), np.arange(positions.max() + 1))
    assert positions.max() < frames + 150
    assert len(alignment.spans) == len(text)
