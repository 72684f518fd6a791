"""The HTTP API of a real server, through OpenAI's own client."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from openai.types import audio as types
from pydantic import TypeAdapter

import stapes
from stapes.serve.params import parse_params, resolve_options
from stapes.serve.realtime.config import SessionConfig
from tests.support.media import encode
from tests.support.sample_text import plain
from tests.support.serving import SENTENCE, TRANSCRIPTIONS, Server, call, wav


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    second = tmp_path_factory.mktemp("models") / "other.gguf"
    stapes.convert("tiny", second, to="gguf")
    with Server("--model", second) as server:
        yield server


@pytest.fixture(scope="module")
def create(server, sample):
    def create(file=sample, model="whisper-1", **fields):
        return server.client.audio.transcriptions.create(file=file, model=model, **fields)

    return create


def strictly(kind, answer):
    """The client builds its objects from anything, so check them against its own types."""
    return TypeAdapter(kind).validate_python(answer.to_dict())


def test_json_and_text(create, model, sample):
    expected = model.transcribe(sample).text
    answer = strictly(types.Transcription, create())
    assert (answer.text, answer.usage.seconds, answer.languages[0].code) == (expected, 7, "en")
    assert plain(expected) == SENTENCE
    assert create(response_format="text") == expected + "\n"


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_subtitles_are_the_librarys(create, model, sample, format):
    expected = stapes.render(model.transcribe(sample, word_timestamps=True), format)
    assert create(response_format=format) == expected
    *deltas, done = create(response_format=format, stream=True)
    assert "".join(event.delta for event in deltas) == done.text == expected


def test_verbose_json(create, model, sample):
    expected = model.transcribe(sample, word_timestamps=True)
    answer = strictly(types.TranscriptionVerbose, create(response_format="verbose_json"))
    assert (answer.language, answer.task, answer.words) == ("english", "transcribe", None)
    assert answer.duration == pytest.approx(expected.duration, abs=0.001)
    assert [one.text for one in answer.segments] == [one.text for one in expected.segments]

    both = create(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    words = [word for segment in expected.segments for word in segment.words]
    assert [(word.word, word.start) for word in strictly(types.TranscriptionVerbose, both).words] == [
        (word.word.strip(), pytest.approx(word.start, abs=0.001)) for word in words
    ]
    assert both.segments
    assert create(response_format="verbose_json", timestamp_granularities=["word"]).segments is None


def test_silence_is_an_empty_transcript(create):
    answer = create(("quiet.wav", wav(np.zeros(16000))), response_format="verbose_json")
    assert (strictly(types.TranscriptionVerbose, answer).text, answer.segments) == ("", [])
    assert [event.text for event in create(("quiet.wav", wav([])), stream=True)] == [""]


def test_streaming(create, samples):
    file = "long.wav", wav(samples, 6)
    *deltas, done = (strictly(types.TranscriptionStreamEvent, one) for one in create(file, stream=True))
    assert len(deltas) > 1
    assert "".join(event.delta for event in deltas) == done.text == create(file).text


def test_options_reach_the_model(create, model, sample):
    answer = create(
        response_format="verbose_json",
        language="en",
        prompt="ALL IN CAPITALS.",
        temperature=0.3,
        keywords=["stapes", "Smith, John"],
        chunking_strategy={"type": "server_vad", "threshold": 0.5},
        extra_body={"start": 2, "best_of": 2, "seed": 7},
    )
    expected = model.transcribe(
        sample,
        language="en",
        prompt="ALL IN CAPITALS.",
        temperature=0.3,
        glossary=["stapes", "Smith, John"],
        start=2,
        best_of=2,
        seed=7,
    ).segments
    assert [(one.text, one.avg_logprob, one.temperature) for one in answer.segments] == [
        (one.text, one.avg_logprob, 0.3) for one in expected
    ]
    assert "warnings" not in answer.to_dict()


def test_a_lone_keyword_is_a_typed_list(create):
    typed = "People:\r\n1. Zoë, Arles\r\n2. C#, 3M"
    assert parse_params({"keywords": [typed]})["glossary"] == ("Zoë", "Arles", "C#", "3M")
    assert SessionConfig(model="tiny").updated(
        {"audio": {"input": {"transcription": {"keywords": [typed]}}}}
    ).keywords == ("Zoë", "Arles", "C#", "3M")
    assert parse_params({"keywords": ["#MeToo"]})["glossary"] == ("#MeToo",)
    assert "taken as a note" in create(keywords=["Niamh (say neev)"]).to_dict()["warnings"][0]


def test_choices_over_the_operators_defaults():
    defaults = {"language": "fr", "glossary": ("Arles",), "beam_size": 20, "vad_threshold": 0.1}
    texts = {"temperature": ["0"], "keywords": ["Nîmes"], "beam_size": ["15"], "vad": ["off"]}
    texts |= {"logprob_threshold": ["none"], "suppress_tokens": ["1,2", "3"], "exact": ["True"]}
    assert stapes.Options(**resolve_options(defaults, parse_params(texts))) == stapes.Options(
        language="fr",
        glossary=("Arles", "Nîmes"),
        beam_size=15,
        vad="off",
        logprob_threshold=None,
        suppress_tokens=(1, 2, 3),
        exact=True,
    )


def test_translation(server, model, sample):
    expected = model.transcribe(sample, task="translate").segments
    answer = server.client.audio.translations.create(
        file=sample, model="whisper-1", response_format="verbose_json"
    )
    assert (strictly(types.TranslationVerbose, answer).language, answer.task) == ("english", "translate")
    assert [one.avg_logprob for one in answer.segments] == [one.avg_logprob for one in expected]


def test_speakers(create, server, samples):
    fields = {"response_format": "diarized_json", "known_speaker_names": ["Ann", "Bob"], "language": "en"}
    answer = strictly(types.TranscriptionDiarized, create(("call.wav", call(samples)), **fields))
    for name in ("Ann", "Bob"):
        assert plain(" ".join(one.text for one in answer.segments if one.speaker == name)) == SENTENCE
    events = create(("call.wav", call(samples)), stream=True, **fields)
    events = [strictly(types.TranscriptionStreamEvent, event) for event in events]
    turns = [event.to_dict() for event in events if event.type == "transcript.text.segment"]
    assert turns == [one.to_dict() for one in answer.segments]

    later = np.concatenate([np.zeros(len(samples)), samples])
    files = [("file", ("cy.wav", wav(samples))), ("file", ("di.wav", wav(later)))]
    lines = server.http.post(
        TRANSCRIPTIONS, files=files, data={"dialogue": "true", "response_format": "text"}
    )
    assert list(dict.fromkeys(line.partition(":")[0] for line in lines.text.splitlines())) == ["cy", "di"]


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_other_containers(create, samples, tmp_path, name, codec):
    assert plain(create(encode(tmp_path / name, samples, codec=codec)).text) == SENTENCE


def test_models(server, create):
    listed = [strictly(openai.types.Model, one).id for one in server.client.models.list()]
    assert listed == ["tiny", "other.gguf", "whisper-1"]
    assert server.client.models.retrieve("tiny").id == "tiny"
    for asked, used in [("other.gguf", "other.gguf"), ("gpt-4o-transcribe", "tiny")]:
        before = server.metric("stapes_audio_seconds_total", model=used)
        assert plain(create(model=asked).text) == SENTENCE
        assert server.metric("stapes_audio_seconds_total", model=used) - before == pytest.approx(6.3, abs=0.1)


@pytest.mark.parametrize(
    "name", ["base", "openai/whisper-base", "Systran/faster-whisper-tiny.en", ".", "gpt-4o"]
)
def test_only_the_operators_models(server, create, name):
    with pytest.raises(openai.NotFoundError) as caught:
        create(model=name)
    assert (caught.value.code, caught.value.param) == ("model_not_found", "model")


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"language": "frnch"}, "language", "did you mean French"),
        ({"language": "yue"}, None, "tiny"),
        ({"language": "en", "languages": ["en"]}, "languages", "not both"),
        ({"temperature": 1.5}, "temperature", "from 0 to 1"),
        ({"temperature": "nan"}, "temperature", "from 0 to 1"),
        ({"temperature": "warm"}, "temperature", "a number"),
        ({"timestamp_granularities": ["letter"]}, "timestamp_granularities", "segment, word"),
        ({"include": ["logprobs"]}, "include", "not available"),
        ({"keywords": ["wrong -> right"]}, "keywords", "pairs two texts"),
        ({"keywords": ["é" * 51]}, "glossary", "100 bytes"),
        ({"languages": ["en"] * 700}, "language", "too long"),
        ({"keywords": ["x" * 60_000] * 20}, None, "1 MB"),
        ({"extra_body": {"response_format": "pdf"}}, "response_format", "one of json"),
        ({"extra_body": {"beam_size": 11}}, "beam_size", "at most 10"),
        ({"extra_body": {"seed": "9" * 400}}, "seed", "whole number"),
        ({"extra_body": {"vad": "loud"}}, "vad", "energy"),
        ({"extra_body": {"exact": "perhaps"}}, "exact", "true or false"),
        ({"extra_body": {"track": 2}}, "file", "no audio track 2"),
        ({"extra_body": {"dialogue": True}}, "file", "is mono"),
        ({"file": ("warnings.mp3", b"not a recording")}, "file", "warnings.mp3: "),
        ({"file": ("nothing.wav", b""), "stream": True}, "file", "nothing.wav: is empty"),
    ],
)
def test_bad_requests(create, fields, param, words):
    with pytest.raises(openai.BadRequestError) as caught:
        create(**fields)
    assert (caught.value.type, caught.value.param) == ("invalid_request_error", param)
    assert words in caught.value.body["message"]


def test_every_error_has_openais_body(server, sample):
    form, two = {"content-type": "multipart/form-data; boundary=x"}, [("file", sample.read_bytes())] * 2
    answers = [
        (400, server.http.post(TRANSCRIPTIONS, json={"file": str(sample)})),
        (400, server.http.post(TRANSCRIPTIONS, files={"file": (None, str(sample))})),
        (400, server.http.post(TRANSCRIPTIONS, files={"model": (None, "tiny")})),
        (400, server.http.post(TRANSCRIPTIONS, files=two)),
        (400, server.http.post(TRANSCRIPTIONS, content=b"no form", headers=form)),
        (400, server.http.post("/page/render/srt", json={"segments": 1})),
        (404, server.http.get("/v1/chat/completions")),
        (404, server.http.get("/static/../server.py")),
        (405, server.http.get(TRANSCRIPTIONS)),
    ]
    for status, answer in answers:
        assert (answer.status_code, set(answer.json()["error"])) == (
            status,
            {"message", "type", "param", "code"},
        )


def test_warnings_go_to_the_client(server, sample):
    answer = server.post(sample.read_bytes()[:100_000], "kürzer.wav", vad_colour="true", language="")
    warnings = answer.json()["warnings"]
    assert "vad_colour" in warnings[0]
    assert warnings[1].startswith("kürzer.wav: is cut off")
    assert json.loads(answer.headers["stapes-warnings"]) == warnings
    assert "rzer.wav" not in "".join(server.log)


def test_each_of_many_clients_gets_what_it_gets_alone(server, model, samples):
    clips = [wav(samples[6000 * index :]) for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda clip: server.post(clip, response_format="verbose_json").json(), clips))
    for clip, answer in zip(clips, answers, strict=True):
        alone = [(one.text, one.avg_logprob) for one in model.transcribe(clip).segments]
        assert [(one["text"], one["avg_logprob"]) for one in answer["segments"]] == alone


def test_a_clip_passes_long_recordings_and_leaving_frees_them(server, samples):
    done, left = (
        server.metric("stapes_audio_seconds_total"),
        server.metric("stapes_requests_total", status="499"),
    )
    long = wav(samples, 200)
    connections = [server.begin(long, language="en", stream=str(index % 2)) for index in range(2)]
    assert b"200 OK" in connections[1].recv(100)
    assert plain(server.post(wav(samples)).json()["text"]) == SENTENCE
    server.wait_for_requests(2)
    connections.append(server.begin(long, share=0.1))
    server.wait_for_requests(3)
    for connection in connections:
        connection.close()
    server.wait_for_requests(0)
    assert server.metric("stapes_audio_seconds_total") - done < 7
    assert server.metric("stapes_requests_total", status="499") - left == 3


def test_clients_cannot_add_labels_to_the_metrics(server):
    for path in ("/secret", "/v1/models/secret", "/static/secret"):
        assert server.http.get(path).status_code == 404
    assert "secret" not in server.http.get("/metrics").text
    assert server.metric("stapes_requests_total", route="other", status="404") >= 2
    assert server.metric("stapes_ready") == 1
    assert not [line for line in server.log if "error" in line]
