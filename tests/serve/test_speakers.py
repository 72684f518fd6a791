"""Speakers on one track, through OpenAI's own client."""

import base64

import numpy as np
import openai
import pytest
import soxr
from openai.types.audio import TranscriptionDiarized

from stapes.checkpoints.speaker_models import SEGMENTATION
from tests.support.serving import TRANSCRIPTIONS, Server, call, wav


@pytest.fixture(scope="module")
def people(samples):
    return samples, soxr.resample(samples, 16_000, 21_600)


@pytest.fixture(scope="module")
def talk(people):
    return "talk.wav", wav(np.concatenate(people))


@pytest.fixture(scope="module")
def server(speaker_model):
    SEGMENTATION.file()
    with Server("--speaker-model", speaker_model, "--beam-size", 1, "--language", "en") as server:
        yield server


def data_url(sound):
    return "data:audio/wav;base64," + base64.b64encode(wav(sound)).decode()


def speakers(server, file, **fields):
    answer = server.client.audio.transcriptions.create(
        file=file, model="gpt-4o-transcribe-diarize", response_format="diarized_json", **fields
    )
    segments = TranscriptionDiarized.model_validate(answer.to_dict()).segments
    return list(dict.fromkeys(segment.speaker for segment in segments))


def test_one_track_is_diarized_and_known_speakers_are_named(server, talk, people):
    assert speakers(server, talk) == ["Speaker 1", "Speaker 2"]
    known = {"known_speaker_names": ["Bob"], "known_speaker_references": [data_url(people[1])]}
    assert speakers(server, talk, **known) == ["Speaker 1", "Bob"]


def test_channels_are_used_unless_they_are_one_mix(server, samples):
    assert speakers(server, ("call.wav", call(samples))) == ["Speaker 1", "Speaker 2"]
    assert speakers(server, ("copy.wav", wav([samples, samples]))) == ["Speaker 1"]


def test_a_count_and_rttm(server, talk):
    answer = server.http.post(
        TRANSCRIPTIONS, files={"file": talk}, data={"response_format": "rttm", "max_speakers": "1"}
    )
    assert {line.split()[7] for line in answer.text.splitlines()} == {"Speaker_1"}


def test_a_request_names_no_path(server, talk, tmp_path):
    fields = {"diarize": "true", "voices": str(tmp_path / "none"), "speaker_model": str(tmp_path / "none")}
    answer = server.http.post(TRANSCRIPTIONS, files={"file": talk}, data=fields)
    assert answer.json()["warnings"] == ["these fields have no effect here: speaker_model, voices"]


@pytest.mark.parametrize(
    ("names", "references", "cause"),
    [
        (["Ann"], ["samples/hello.wav"], "data URL"),
        (["Ann", "Bob"], [data_url(np.zeros(99))], "each with its own"),
        (["Ann"], [data_url(np.zeros(32_000))], "Ann: the sample has no speech"),
        (["Ann"], ["data:audio/wav;base64," + "A" * 5_000_000], "maximum size"),
        ([*"ABCDEFGH"], ["data:audio/wav;base64," + "A" * 3_000_000] * 8, "20 MB"),
    ],
    ids=["path", "count", "silent", "large", "many"],
)
def test_bad_references(server, talk, names, references, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        speakers(server, talk, known_speaker_names=names, known_speaker_references=references)


@pytest.mark.slow
def test_a_request_starts_no_download(talk, tmp_path, server):
    """The mirrors are a server of ours, which would count a request for a file as a 404."""
    mirrors = dict.fromkeys(("HF_ENDPOINT", "MODELSCOPE_ENDPOINT"), server.url)
    with (
        Server(env=mirrors | {"STAPES_CACHE": str(tmp_path)}) as plain,
        pytest.raises(openai.BadRequestError, match="must start it with --diarize"),
    ):
        speakers(plain, talk)
    counts = server.http.get("/metrics").text
    assert ('="404"' in counts, server.http.get("/none").status_code) == (False, 404)
    assert '="404"' in server.http.get("/metrics").text
