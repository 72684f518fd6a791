"""Parakeet's engine against Transformers: a small random model on every kernel set, and the real weights."""

import math
from functools import cache

import numpy as np
import pytest

import stapes
from stapes.audio.nemo_mel import normalized_log_mel
from stapes.checkpoints import locate, read_parakeet
from stapes.engines import run_requests
from stapes.engines.native.engine import NativeConfig
from stapes.engines.parakeet import greedy
from stapes.engines.parakeet.engine import load
from stapes.engines.transducer import MAX_TOKENS_PER_STEP, TransduceRequest
from stapes.errors import ModelError
from stapes.model.parakeet.dims import MAX_WINDOW_S
from stapes.ops.machine import NUMPY, choose_kernel_set, kernel_sets
from stapes.options import Options
from stapes.pipeline.scheduler import Scheduler, Task
from stapes.util.generators import exhaust
from stapes.util.stopwatch import Stopwatch
from tests.conversion.test_convert import TRANSCRIBE_CPP, heard_by
from tests.support.random_parakeet import NETWORK_ERRORS, SMALL, rewrite_tensors, write_random_parakeet

VARIANTS = [
    (NUMPY, "f32"),
    *((name, one) for name, precisions in kernel_sets().items() for one in precisions),
]
# Not a whole frame, an odd number of frames at each stride, and more than one piece and block of keys.
LENGTHS = (320, 1439, 41_000, 170_123)
every_variant = pytest.mark.parametrize("variant", VARIANTS, ids="-".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_random_parakeet(tmp_path_factory.mktemp("parakeet"))


@pytest.fixture(scope="module")
def reference(folder):
    run = transformers_on(folder)
    return cache(lambda length: run(sound(length)))


def transformers_on(folder):
    """Return a function from samples to the spectrogram, the encoder's output, and the timed tokens."""
    import torch
    from transformers import ParakeetFeatureExtractor, ParakeetForTDT

    model, extractor = ParakeetForTDT.from_pretrained(folder).eval(), ParakeetFeatureExtractor(128)

    @torch.no_grad()
    def run(samples):
        inputs = extractor(samples, sampling_rate=16_000, return_tensors="pt")
        encoded = model.get_audio_features(**inputs)
        result = model.generate(**inputs, max_new_tokens=1000)
        tokens, durations = result.sequences[0].tolist(), result.durations[0].numpy()
        timed = zip(tokens, (durations.cumsum() - durations).tolist(), durations.tolist(), strict=True)
        return (
            inputs["input_features"][inputs["attention_mask"]].numpy(),
            encoded.pooler_output[encoded.attention_mask.bool()].numpy(),
            [one for one in timed if one[0] != model.config.blank_token_id],
        )

    return run


def sound(length):
    """Noise whose colour and level change, so that steps differ."""
    random, time = np.random.default_rng(length), np.arange(length) / 16_000
    tone = np.sin(2 * np.pi * (2000 * time + 150 * np.sin(9 * time)))
    return (0.1 * tone + 0.02 * random.standard_normal(length) * (1.1 + np.sin(5 * time))).astype(np.float32)


def engine_of(model, variant=None, threads=2):
    kernels, precision = variant or (choose_kernel_set("int8"), "int8")
    return load(locate(model), NativeConfig(kernels, precision, threads))(Stopwatch())


def transduce(engine, *sounds, search=None):
    windows = [engine.admit(Options()) for _ in sounds]
    requests = {window: TransduceRequest(one, search) for window, one in zip(windows, sounds, strict=True)}
    answers = run_requests(engine, requests)
    for window in windows:
        engine.release(window)
    return [answers[window] for window in windows]


@pytest.mark.parametrize("length", LENGTHS[1:])
def test_the_spectrogram_is_that_of_transformers(reference, length):
    np.testing.assert_allclose(normalized_log_mel(sound(length), 128), reference(length)[0], atol=2e-3)


def test_digital_silence_has_a_spectrogram_of_zeros():
    assert not normalized_log_mel(np.zeros(48_000, np.float32), 128).any()


@every_variant
def test_the_encoder_is_that_of_transformers(folder, reference, variant):
    network = engine_of(folder, variant).network
    for length in LENGTHS:
        mel, wanted, _ = reference(length)
        found = exhaust(network.encode_layers(mel))
        assert found.shape == wanted.shape
        assert np.linalg.norm(found - wanted) < NETWORK_ERRORS[variant[1]] * np.linalg.norm(wanted)


@pytest.mark.parametrize("kernels", [NUMPY, *kernel_sets()])
def test_in_f32_the_tokens_and_their_times_are_those_of_transformers(folder, reference, kernels):
    answers = transduce(engine_of(folder, (kernels, "f32")), *map(sound, LENGTHS))
    assert [[one[:3] for one in answer] for answer in answers] == [reference(one)[2] for one in LENGTHS]
    assert len({one.token for one in answers[-1]}) > 10
    assert len({one.duration for one in answers[-1]}) == SMALL.n_durations


def test_a_tokens_probability_is_among_the_tokens_and_the_blank(folder):
    engine = engine_of(folder)
    (emissions,) = transduce(engine, sound(41_000))

    def rescore(joint):
        state = joint.predict(None, SMALL.blank)
        for token, start, _, logprob in emissions:
            logits = joint.logits(state, start)[: SMALL.n_vocab]
            assert logprob == pytest.approx(logits[token] - math.log(np.exp(logits).sum()), abs=1e-5)
            state = joint.predict(state, token)
        return len(emissions)

    assert transduce(engine, sound(41_000), search=rescore)[0] > 3


@every_variant
def test_a_window_gets_the_same_bits_alone_or_in_a_batch_on_any_threads(folder, variant):
    sounds = [sound(length) for length in (9000, 41_000, 20_000, 30_001)]
    alone = engine_of(folder, variant, threads=1)
    assert transduce(engine_of(folder, variant, threads=3), *sounds) == [
        transduce(alone, one)[0] for one in sounds
    ]


def test_windows_from_empty_to_the_longest(folder):
    engine = engine_of(folder)
    assert transduce(engine, sound(0), sound(1), sound(319)) == [[], [], []]
    assert transduce(engine, sound(MAX_WINDOW_S * 16_000))[0][-1].start > 480
    with pytest.raises(ValueError, match="the most is 40"):
        transduce(engine, sound(MAX_WINDOW_S * 16_000 + 1))


def test_under_the_scheduler_the_searches_fill_the_batch(folder, monkeypatch):
    sizes, advance = [], greedy.advance
    monkeypatch.setattr(
        greedy, "advance", lambda network, rows: (sizes.append(len(rows)), advance(network, rows))
    )

    class Decoder:
        options, sequential = Options(), False

        def decode(self, window):
            return (yield TransduceRequest(window))

    engine, decoder = engine_of(folder), Decoder()
    scheduler = Scheduler(engine)
    tasks = [Task(decoder, sound(20_000 + 3000 * index)) for index in range(12)]
    with scheduler._changed:  # so that all wait from the start
        for task in tasks:
            scheduler.submit(task)
    while not all(task.done for task in tasks):
        scheduler.wait(tasks[-1])
    assert all(task.result() for task in tasks)
    assert max(sizes) == engine.capacity


def test_a_released_window_is_never_answered_and_makes_room(folder):
    engine = engine_of(folder)
    windows = [engine.admit(Options()) for _ in range(engine.capacity)]
    assert engine.admit(Options()) is None
    engine.submit(windows[0], TransduceRequest(sound(41_000)))
    assert engine.advance() == {}
    engine.release(windows[0])
    assert all(engine.advance() == {} for _ in range(100))
    assert engine.admit(Options()) == windows[0]


def test_a_model_that_never_moves_on_is_made_to(tmp_path):
    def stuck(tensors):
        tensors["joint.head.bias"][[5, SMALL.n_vocab]] = 100

    (emissions,) = transduce(engine_of(rewrite_tensors(write_random_parakeet(tmp_path), stuck)), sound(2560))
    assert [one.start for one in emissions] == [0] * MAX_TOKENS_PER_STEP + [1] * MAX_TOKENS_PER_STEP


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("variant", [None, (choose_kernel_set("f32"), "f32")])
def test_weights_that_overflow_are_an_error_and_no_text(tmp_path, variant):
    def overflow(tensors):
        tensors["encoder.layers.1.feed_forward2.linear2.weight"][:] = 3e38

    engine = engine_of(rewrite_tensors(write_random_parakeet(tmp_path), overflow), variant)
    with pytest.raises(ModelError, match="not finite"):
        transduce(engine, sound(9000))


@pytest.fixture(scope="module")
def published():
    """The folder of the real weights, which are 2.5 GB."""
    return locate("nvidia/parakeet-tdt-0.6b-v3").path


@pytest.mark.slow
def test_the_real_weights_give_transformers_tokens_in_f32_and_its_text_in_int8(published, samples):
    wanted = transformers_on(published)(samples)[2]
    (found,) = transduce(engine_of(published, (choose_kernel_set("f32"), "f32")), samples)
    assert [one[:3] for one in found] == wanted
    engine = engine_of(published)
    text = engine.spec.tokenizer.decode(one.token for one in transduce(engine, samples)[0])
    assert text == engine.spec.tokenizer.decode(token for token, _, _ in wanted)
    assert "smallest bone in your body" in text


@pytest.mark.slow
def test_the_real_vocabulary_spells_as_the_tokenizers_library_does(published):
    from tokenizers import Tokenizer

    ours, theirs = (
        read_parakeet(locate(published)).tokenizer,
        Tokenizer.from_file(f"{published}/tokenizer.json"),
    )
    for text in (
        "Kubernetes on Ørsted's turbines",
        "Größenwahn, déjà-vu!",
        "Київ и Θεσσαλονίκη",
        "ﬁnal Żółć?",
    ):
        assert ours.encode(text) == theirs.encode(text).ids


@pytest.mark.slow
def test_transcribe_cpp_runs_our_file_of_the_real_weights(published, samples, tmp_path):
    stapes.convert(published, tmp_path / "parakeet.gguf", quantize="q8_0")
    assert "smallest bone in your body" in heard_by(TRANSCRIBE_CPP, tmp_path / "parakeet.gguf", samples)
