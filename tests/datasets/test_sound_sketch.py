"""Training rows are known again in a recording that was encoded anew."""

from pathlib import Path

import numpy as np
import pytest

from stapes.checkpoints.training_record import read_record
from stapes.datasets.loading import read_rows
from stapes.evaluate.training_record import make_record, roles_of
from tests.support.media import encode, wav_bytes

STORED = Path(__file__).parents[1] / "stored" / "0.2.0" / "tuned"


def rows_of(audio, *spans):
    lines = [f"{audio.name},x,{start},{end}" for start, end in spans or [("", "")]]
    (manifest := audio.with_suffix(".csv")).write_text("\n".join(["audio,text,start,end", *lines]))
    return read_rows(manifest)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.aac", "aac"), ("a.ogg", "libopus")])
def test_the_stored_record_knows_the_sample_in_another_codec(tmp_path, samples, name, codec):
    rows = rows_of(encode(tmp_path / name, samples / 3, codec=codec))
    assert roles_of(rows, [read_record(STORED)]) == ["trained"]


def test_other_sound_of_the_same_length_is_new(tmp_path, samples):
    for sound in (samples[::-1], np.roll(samples, 16000), np.zeros_like(samples)):
        (path := tmp_path / "a.wav").write_bytes(wav_bytes(sound))
        assert roles_of(rows_of(path), [read_record(STORED)]) == [None]


def test_each_part_of_a_long_recording_keeps_its_role(tmp_path, samples):
    sound, spans = np.concatenate([samples, samples[::-1], np.roll(samples, 9000)]), [(0, 4), (4, 8), (8, 12)]
    (path := tmp_path / "a.wav").write_bytes(wav_bytes(sound))
    rows = rows_of(path, *spans)
    again = rows_of(encode(tmp_path / "b.m4a", sound, codec="aac"), *spans)
    assert roles_of(again, [make_record(rows[:1], rows[1:2])]) == ["trained", "held out", None]


def test_silence_has_no_sketch_and_so_matches_no_other(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav_bytes(np.zeros(48000)))
    assert make_record(rows_of(path), []).sketches == {}
