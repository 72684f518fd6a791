"""A recording that is continued from its saved spans has the segments of an unbroken run."""

import numpy as np
import pytest
import soxr

import stapes
from stapes.batch.continuation import Continuation
from stapes.batch.journal import SavedSpan, join_spans

RATE = 16_000


@pytest.fixture(scope="module")
def talk(samples):
    """The sample at nine speeds, with no pause that is long enough to keep windows apart."""
    return np.concatenate([soxr.resample(samples, RATE, RATE * (0.9 + step / 30)) for step in range(9)])


def run(model, audio, earlier, **options):
    """Return the result, the spans that were saved, and the seconds that progress showed."""
    options |= {"beam_size": 1, "temperature": 0}
    work = Continuation(stapes.Options(**options), join_spans(earlier) if earlier else None)
    spans, shown = [], []

    def follow(progress):
        shown.append(work.follow(progress).done_s)

    stream = model.stream(audio, progress=follow, **options | work.overrides)
    result = work.run(stream, pytest.fail, lambda _: None, lambda *fields: spans.append(SavedSpan(*fields)))
    return result, spans, shown


@pytest.mark.parametrize("kind", ["one speaker", "dialogue", pytest.param("diarize", marks=pytest.mark.slow)])
def test_a_continued_recording_is_the_unbroken_one(model, talk, samples, request, kind):
    audio, options = talk, {}
    if kind == "dialogue":
        silence = np.zeros(len(samples) + RATE, np.float32)
        opening = np.concatenate([samples, np.zeros(RATE + len(talk), np.float32)])
        audio, options = [np.concatenate([silence, talk]), opening], {"dialogue": True, "language": "en"}
    elif kind == "diarize":
        options = {"diarize": True, "speaker_model": request.getfixturevalue("speaker_model")}
    unbroken, spans, _ = run(model, audio, [], **options)
    assert spans[-1].to_s > 30
    continued, saved_again, shown = run(model, audio, spans, **options)
    assert (continued, saved_again) == (unbroken, [])
    assert shown == sorted(shown) and shown[0] == spans[-1].to_s
