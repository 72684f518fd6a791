"""What the model is trained on: the rows, their style, their windows and the augmentation."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from stapes.checkpoints import locate, read_checkpoint
from stapes.datasets.rows import Cue, Row
from stapes.datasets.samples import SampleReader
from stapes.engines import ModelSpec
from stapes.errors import OptionError
from stapes.options import Options
from stapes.results import Segment
from stapes.search.logit_filters import LogitFilters
from stapes.train import dataset, style
from stapes.train.augment import Augmenter, find_noises
from stapes.train.batches import BatchSampler
from stapes.train.examples import ExampleBuilder
from stapes.train.options import Augmentation, Tuning, TuningJob
from stapes.train.preparation import signature
from stapes.train.replay import ReplayGenerator

RATE = 16_000


class Tones:
    """A reader whose rows sound from 0.3 s after their start to 0.2 s before their end."""

    def read(self, row):
        time = np.arange(round(row.duration_s * RATE)) / RATE
        return (0.3 * np.sin(2000 * time) * (time > 0.3) * (time < row.duration_s - 0.2)).astype(np.float32)


def row(number, seconds=2.0, **fields):
    fields = {"text": f"Row {number}.", "language": "it"} | fields
    return Row(origin=f"line {number}", audio=Path(), duration_s=seconds, fingerprint=str(number), **fields)


@pytest.fixture(scope="module")
def spec():
    tiny = read_checkpoint(locate("tiny"))
    return ModelSpec.of(tiny)


def builder(spec, **augmentation):
    return ExampleBuilder(spec, Tones(), Augmenter(Augmentation(**augmentation), [], Tones()))


@pytest.mark.parametrize(
    ("text", "hypothesis", "wanted"),
    [
        (
            "call dr okafor in leeds then wait",
            "Call Dr. Oakford in Leeds, then wait.",
            "Call Dr. Okafor in Leeds, then wait.",
        ),
        ("IS IT NASA'S I ASKED", "Is it NASA's? I asked.", "Is it NASA's? I asked."),
        ("dónde está maría", "¿Dónde está María?", "¿Dónde está María?"),
        ("one two three four", "One, too...", "One, two three four"),
        ("今天很好我们走吧", "今天很好，我门走吧。", "今天很好，我们走吧。"),
        ("nothing was heard", "", "nothing was heard"),
    ],
)
def test_the_model_lends_its_style_and_never_its_words(text, hypothesis, wanted):
    assert style.restyle(text, hypothesis, capitals=True, punctuation=True) == wanted


def test_plain_rows_are_completed_and_styled_rows_are_kept(model, spec, sample):
    whole = Row(origin="", audio=sample, text="", language="en", duration_s=5)
    hypothesis = model.transcribe(sample, language="en", beam_size=1).text
    plain = "".join(one for one in hypothesis.lower() if one not in ".,!?")
    rows = [replace(whole, text=text) for text in (plain, "My own; Style!", "")]
    with SampleReader() as reader:
        styled, kept = (
            dataset.complete(rows, model, spec, reader, on, lambda _: None) for on in (True, False)
        )
    assert [one.text for one in styled] == [hypothesis, "My own; Style!", ""]
    assert kept == rows


def test_a_text_is_divided_only_where_the_words_agree():
    scores = {"avg_logprob": 0, "no_speech_prob": 0, "compression_ratio": 1, "temperature": 0}
    hypothesis = [(0, 2, " Good morning."), (2, 5, " It rains a lot"), (5, 7, " in leads.")]
    segments = [Segment(id=0, start=a, end=b, text=text, tokens=(), **scores) for a, b, text in hypothesis]
    cues = style.divide("Good morning. It rains in Leeds.", segments)
    assert cues == (Cue(0, 2, "Good morning."), Cue(2, 7, "It rains in Leeds."))
    assert [cue.text for cue in style.recut(cues, "a b! c d e f")] == ["a b!", "c d e f"]


def test_held_out_rows_are_never_trained_on():
    rows = [row(number) for number in range(40)]
    trained, held = dataset.hold_out(rows + rows, 0.1)
    assert held and not set(held) & set(trained)
    assert dataset.hold_out(rows[::-1], 0.1)[1] == dataset.hold_out(rows, 0.1)[1]
    marked = [row(99, split="validation")]
    assert dataset.hold_out(rows + marked, 0.1) == (rows, marked)
    with pytest.raises(OptionError, match="at least 4 rows"):
        dataset.hold_out(rows[:3], 0.1)


def test_the_signature_of_rows_with_cues_is_that_of_stored_runs():
    rows = [row(1, cues=(Cue(0.5, 1.5, "Row 1."),))]
    signed = signature(TuningJob(model="", output=Path()), SimpleNamespace(tensors={}), rows, 1)
    assert signed["data"] == "8dddb556d32575e08ad613685b327370656fd5273deab5e7ea6df77e9e2a806a"


def test_a_replay_sample_follows_from_the_seed_and_its_number(model, spec):
    def collect(seed, count):
        return ReplayGenerator(spec, [row(1), row(2)], Tones(), seed).collect(model, count, lambda _: None)

    samples = collect(0, 3)
    assert [(one.number, one.tokens[0]) for one in samples] == [(n, spec.tokenizer.sot) for n in range(3)]
    assert collect(0, 2) == samples[:2] != collect(1, 2)


def test_rows_that_would_stop_a_run_are_found(spec):
    found = dataset.find_problems(
        [row(1), row(2, text="ꙮ " * 300), row(3, language="yue")], spec, Tones(), print
    )
    assert found[0] == row(1)
    assert "line 2: the text has" in str(found[1])
    assert "line 3: this model has no token for" in str(found[2])


def test_each_epoch_has_every_row_in_a_form_that_a_search_can_write(spec):
    tokenizer, filters = spec.tokenizer, LogitFilters(spec.tokenizer, spec.settings, Options())
    rows = [row(number, 1 + number % 5, language="it" if number % 9 else "de") for number in range(64)]
    rows += [row(64, text=""), row(65, 30), row(66, 29, cues=(Cue(2, 9, "Row 66."), Cue(9, 29, "More.")))]
    batches, forms = BatchSampler(rows, builder(spec), Tuning(), per_epoch=16), set()
    for epoch in range(3):
        said = ""
        for example in (one for n in range(16) for one in batches.examples(16 * epoch + n, slice(None))):
            tokens, spans = example.tokens.tolist(), example.spans
            start = tokens.index(tokenizer.sot)
            text = tokens[start + 3 :]
            said += tokenizer.decode(text)
            is_target = spans[start + 2 :, 1] > 0
            following = np.array([*text, tokenizer.eot])[is_target]
            assert (spans[start + 2 :][is_target, 0] <= following).all()
            assert (following < spans[start + 2 :][is_target, 1]).all()
            assert spans[start, 0] == (0 if tokenizer.decode(text) else tokenizer.no_speech)
            if tokenizer.no_timestamps in text:
                forms.add("untimed")
                continue
            times = [token for token in text if token >= tokenizer.timestamp_begin]
            forms.add("cut" if len(times) % 2 else "joined" if len(times) > 2 else "timed")
            for index, token in enumerate(text):
                last = max(text[:index], default=0)
                assert any(low <= token < high for low, high in filters.allowed(text[:index], last))
        assert all(one.text in said for one in rows)
    assert forms == {"untimed", "timed", "joined", "cut"}


def test_times_follow_the_sound_at_any_speed(spec):
    made, zero, ends = (
        builder(spec, speed=0.3, noise_share=0, spec_augment=False),
        spec.tokenizer.timestamp_begin,
        set(),
    )
    for seed in range(12):
        example = made.augmented([row(1, 4), row(2, 3)], "", np.random.default_rng(seed))
        if len(times := example.spans[example.spans[:, 0] >= zero] - zero):
            loud = example.mel.max(axis=1)[::2] > example.mel.max() - 0.3
            edges = np.flatnonzero(np.diff(loud))
            assert ((times[:, 0] <= edges) & (edges < times[:, 1])).all()
            ends.add(edges[0])
    assert len(ends) > 2


@pytest.mark.parametrize("recorded", [False, True])
def test_noise_comes_at_the_stated_ratio(sample, recorded):
    signal, ratios = Tones().read(row(0)), []
    with SampleReader() as reader:
        noises = find_noises(sample.parent) if recorded else []
        augmenter = Augmenter(Augmentation(noise_share=1, snr=(8, 12), gain=0), noises, reader)
        for seed in range(10):
            added = augmenter.vary_sound(signal, np.random.default_rng(seed)) - signal
            ratios.append(10 * np.log10(signal.var() / added.var()))
    assert 8 <= min(ratios) < 10 < max(ratios) <= 12


def test_augmentation_can_be_switched_off(spec):
    def different_windows(**augmentation):
        made = builder(spec, **augmentation)
        return len({made.augmented([row(0)], "", np.random.default_rng(n)).mel.tobytes() for n in range(8)})

    none = {"noise_share": 0, "gain": 0, "speed": 0, "spec_augment": False}
    assert different_windows(augment=False) == different_windows(**none) == 1
    for kept in none:
        assert different_windows(**{name: off for name, off in none.items() if name != kept}) > 1
