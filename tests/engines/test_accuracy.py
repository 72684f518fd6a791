"""On real speech, every engine is as accurate as the native one."""

import jiwer
import pytest
from whisper_normalizer.english import EnglishTextNormalizer

import stapes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def word_error(speech):
    rows, normal = speech("librispeech"), EnglishTextNormalizer()
    rows = [rows[index * len(rows) // 100] for index in range(100)]

    def percent(engine):
        model = stapes.load("tiny", engine=engine, device="cpu", precision="f32")
        # Only the native engine thins the padding, so it is told not to.
        streams = model.stream_many([row["audio"] for row in rows], language="en", beam_size=1, exact=True)
        heard = [normal(stream.result().text) for stream in streams]
        return 100 * jiwer.wer([normal(row["text"]) for row in rows], heard)

    return percent


@pytest.fixture(scope="module")
def native_error(word_error):
    return word_error("native")


@pytest.mark.parametrize("engine", ["onnx", "torch", "ctranslate2", "litert"])
def test_word_error_is_within_half_a_point(word_error, native_error, engine):
    error = word_error(engine)
    print(f"{engine}: {error:.2f}%, and native: {native_error:.2f}%")
    assert abs(error - native_error) <= 0.5
