"""Requests as the clients of other Whisper servers make them, and what an operator changes as it runs."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import stapes
from stapes.serve.errors import ApiError
from stapes.serve.keys import read_keys
from stapes.serve.model_names import ModelNames
from stapes.serve.models import ModelPool
from stapes.serve.params import parse_params, resolve_options
from tests.support.sample_text import plain
from tests.support.serving import SENTENCE, TRANSCRIPTIONS, Server, pcm, wav
from tests.support.waiting import PATIENCE_S, wait_until

KEY = "the-key"


@pytest.fixture(scope="module")
def key_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("keys") / "keys.txt").write_text("first\n")
    return path


@pytest.fixture(scope="module")
def server(key_file):
    flags = (
        "--api-key-file",
        key_file,
        "--alias",
        "large-v3=tiny",
        "--max-duration",
        200,
        "--threads",
        1,
        "-v",
    )
    with Server(*flags, key=KEY) as server:
        yield server


@pytest.fixture(scope="module")
def bazarr(server):
    """Post as Bazarr's provider does. It has no field for a key, so that is in its endpoint."""
    with requests.Session() as session:
        session.trust_env = False

        def post(route, samples, key=KEY, **query):
            return session.post(
                server.url.replace("//", f"//bazarr:{key}@") + route,
                params=query | {"encode": "false", "video_file": "/films/private.mkv"},
                files={"audio_file": pcm(samples)},
                timeout=PATIENCE_S,
            )

        yield post


@pytest.fixture(scope="module")
def inference(server, sample):
    def post(**fields):
        return server.http.post("/inference", files={"file": ("a.wav", sample.read_bytes())}, data=fields)

    return post


@pytest.mark.parametrize("task", ["transcribe", "translate"])
def test_bazarr_gets_subtitles(bazarr, model, samples, task):
    answer = bazarr("/asr", samples, task=task, language="en", output="srt")
    expected = model.transcribe(wav(samples), task=task, language="en", word_timestamps=True)
    assert answer.content.decode() == stapes.render(expected, "srt")
    assert answer.headers["content-disposition"] == 'attachment; filename="audio_file.srt"'
    assert "stapes-warnings" not in answer.headers


def test_bazarr_learns_the_language(bazarr, samples):
    after_a_long_silence = np.concatenate([np.zeros(125 * 16000), samples])
    for audio in (samples, after_a_long_silence):
        answer = bazarr("/detect-language", audio).json()
        assert answer.pop("confidence") > 0.9
        assert answer == {"detected_language": "english", "language_code": "en"}
    assert bazarr("/detect-language", np.zeros(16000)).json()["language_code"] == "und"


@pytest.mark.parametrize("route", ["/asr", "/detect-language"])
def test_bazarr_is_under_the_keys_and_limits(server, bazarr, route):
    assert bazarr(route, np.zeros(100), key="wrong").status_code == 401
    assert bazarr(route, np.zeros(201 * 16000)).json()["error"]["code"] == "audio_too_long"
    assert server.http.post(route, files={"file": b"x"}).status_code == 400
    assert server.http.get("/status", headers={"Authorization": ""}).json() == {"version": "stapes"}
    assert "private" not in "".join(server.log)


def test_other_clients_of_the_asr_webservice(server, sample):
    def post(**query):
        return server.http.post("/asr", params=query, files={"audio_file": ("ü.wav", sample.read_bytes())})

    assert plain(post().text) == SENTENCE
    answer = post(output="json", word_timestamps="true", initial_prompt="Hello.", vad_filter="false").json()
    assert (answer["language"], bool(answer["segments"][0]["words"])) == ("en", True)
    assert answer["made_with"]["options"] == {"prompt": True, "vad": "off", "word_timestamps": True}
    assert post(output="pdf").json()["error"]["param"] == "output"


@pytest.mark.parametrize("query", [{"diarize": "false"}, {}])
def test_counts_of_speakers_do_nothing_on_asr_without_diarize(bazarr, samples, query):
    answer = bazarr("/asr", samples, min_speakers=1, max_speakers=2, **query)
    assert (answer.status_code, plain(answer.text)) == (200, SENTENCE)
    assert "min_speakers" in answer.headers["stapes-warnings"]


def test_a_job_that_the_loaded_model_refuses_is_not_accepted(server, samples):
    answer = server.http.post("/v1/jobs", files={"file": ("a.wav", wav(samples))}, data={"language": "yue"})
    assert (answer.status_code, answer.json()["error"]["code"]) == (400, "invalid_value")


def test_what_a_family_refuses_is_known_without_loading_it():
    models = ModelPool({"bird": "parakeet"}, asyncio.Event())
    with pytest.raises(stapes.OptionError, match="no `prompt`"):
        asyncio.run(models.check_options("bird", {"prompt": "Hi."}))


def test_a_max_len_of_one_gives_a_cue_for_each_word(inference):
    cues = inference(response_format="srt", max_len="1").text.strip().split("\n\n")
    assert [plain(cue.split("\n", 2)[2]) for cue in cues] == SENTENCE.split()


def test_the_example_of_whisper_cpp(inference, model, sample):
    answer = inference(temperature="0.0", temperature_inc="0.2", response_format="json")
    assert answer.json() == {"text": "".join(f"{one.text}\n" for one in model.transcribe(sample).segments)}
    assert "stapes-warnings" not in answer.headers
    assert inference(response_format="text", model="ggml-base.bin").text == answer.json()["text"]


def test_the_fields_of_whisper_cpp(inference, model, sample):
    fields = {"offset_t": "1000", "duration": "4000", "beam_size": "-1", "translate": "yes", "vad": "false"}
    answer = inference(response_format="verbose_json", language="auto", vad_threshold="0.5", **fields)
    expected = model.transcribe(sample, start=1, end=5, task="translate", vad="off", word_timestamps=True)
    document = answer.json()
    assert document["segments"] == expected.to_dict()["segments"]
    assert (document["task"], document["detected_language"]) == ("translate", "english")
    assert "vad_threshold" in answer.headers["stapes-warnings"]

    subtitles = inference(response_format="srt", max_len="20")
    assert subtitles.headers["content-type"] == "application/x-subrip"
    cues = [cue.splitlines()[2:] for cue in subtitles.text.strip().split("\n\n")]
    assert all(len(lines) == 1 and len(lines[0]) <= 20 for lines in cues)
    assert "no effect here: max_len" in inference(max_len="20").headers["stapes-warnings"]
    for param, value in (("temperature_inc", "0.001"), ("offset_t", "nan"), ("response_format", "tsv")):
        assert inference(**{param: value}).json()["error"]["param"] == param


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("openai/whisper-base", "base"),
        ("Systran/faster-whisper-base", "base"),
        ("deepdml/faster-whisper-large-v3-turbo-ct2", "turbo"),
        ("large-v3-turbo", "turbo"),
        ("small", "openai/whisper-small"),
        ("Systran/faster-distil-whisper-large-v3", "distil-large-v3"),
        ("whisper-1", "turbo"),
        ("gpt-4o-transcribe", "base"),
        ("Systran/faster-whisper-base.en", None),
        ("stranger/faster-whisper-base", None),
        ("large-v3", None),
        (["base"], None),
    ],
)
def test_the_names_of_a_model(asked, served):
    names = ModelNames(["base", "turbo", "openai/whisper-small", "distil-large-v3"], {"whisper-1": "turbo"})
    if served:
        assert names.resolve(asked) == served
    else:
        with pytest.raises(ApiError, match="is not served here"):
            names.resolve(asked)


def test_a_client_of_speaches(server, sample):
    assert [one.id for one in server.client.models.list()] == ["tiny", "large-v3", "whisper-1"]
    fields = {"hotwords": "stapes incus", "vad_filter": "true"}
    answer = server.post(sample.read_bytes(), model="Systran/faster-whisper-tiny", **fields).json()
    assert (plain(answer["text"]), "warnings" in answer) == (SENTENCE, False)


@pytest.mark.parametrize(
    ("defaults", "texts", "expected"),
    [
        ({}, {"hotwords": ["Arles Nîmes"], "keywords": ["Sète"]}, {"glossary": ("Sète", "Arles", "Nîmes")}),
        ({}, {"hotwords": ["Le Mans, Arles"]}, {"glossary": ("Le Mans", "Arles")}),
        ({"vad_threshold": 0.1}, {"vad_filter": ["False"]}, {"vad": "off"}),
        ({"vad": "off"}, {"vad_filter": ["true"]}, {"vad": "energy"}),
        ({"vad": "silero"}, {"vad_filter": ["true"]}, {"vad": "silero"}),
    ],
)
def test_the_fields_of_faster_whisper(defaults, texts, expected):
    assert resolve_options(defaults, parse_params(texts)) == expected


def test_a_request_sets_its_layout(server, model, sample):
    layout = {"max_line_width": 18, "max_line_count": 1, "time_offset": 60}
    expected = stapes.render(model.transcribe(sample, word_timestamps=True), "vtt", **layout)
    fields = {"file": sample, "model": "tiny", "response_format": "vtt", "extra_body": layout}
    assert server.client.audio.transcriptions.create(**fields) == expected
    assert list(server.client.audio.transcriptions.create(**fields, stream=True))[-1].text == expected
    assert "no effect" in server.post(wav([0]), max_line_width="18").json()["warnings"][0]
    assert "at most 200" in server.post(wav([0]), max_line_width="1000").json()["error"]["message"]


def test_each_request_has_an_id_and_a_line(server, sample):
    answer = server.post(sample.read_bytes(), headers={"X-Request-Id": "private"})
    line = server.said(id := answer.headers["x-request-id"])
    assert re.fullmatch(rf"{TRANSCRIPTIONS} 200 in [\d.]+ s, with 6.3 s of audio \({id}\)\n", line)
    refused = server.http.get("/v1/models", headers={"Authorization": ""})
    assert " 401 " in server.said(refused.headers["x-request-id"])


def test_a_key_is_withdrawn_with_no_restart(server, key_file):
    def admitted():
        keys = ("first", "other", KEY, "")
        answers = (
            server.http.get("/v1/models", headers={"Authorization": f"Bearer {k}".strip()}) for k in keys
        )
        return [key for key, answer in zip(keys, answers, strict=True) if answer.status_code == 200]

    url, headers = f"ws://127.0.0.1:{server.port}/v1/realtime", {"Authorization": "Bearer first"}
    with connect(url, proxy=None, additional_headers=headers) as live:
        assert admitted() == ["first", KEY]
        key_file.write_text("other\n")
        assert admitted() == ["other", KEY]
        assert [json.loads(live.recv(PATIENCE_S))["type"] for _ in range(2)] == ["session.created", "error"]
        with pytest.raises(ConnectionClosed, match="invalid_api_key"):
            live.recv(PATIENCE_S)
        server.said(live.response.headers["x-request-id"])


def test_a_spoilt_key_file_admits_nobody(tmp_path, monkeypatch):
    monkeypatch.delenv("STAPES_API_KEY", raising=False)
    (path := tmp_path / "keys").write_text("one")
    keys = read_keys(path)
    for spoil in (path.unlink, lambda: path.write_text(""), lambda: path.write_text("one", "utf-16")):
        spoil()
        assert keys and not keys.owner("one") and not keys.owner("")
        path.write_text("one")
        assert keys.owner("one")


def test_an_idle_model_is_unloaded_and_comes_back(sample):
    def loaded():
        return server.metric("stapes_models_loaded")

    with Server("--unload-after", 0, "--threads", 1, "-v") as server:
        first = server.post(sample.read_bytes(), response_format="verbose_json").json()
        wait_until(lambda: not loaded())
        assert server.http.get("/page/settings").json()["models"][0]["languages"]
        assert (server.http.get("/health").status_code, loaded()) == (200, 0)
        with connect(f"ws://127.0.0.1:{server.port}/v1/realtime", proxy=None), ThreadPoolExecutor(2) as pool:
            files = [sample.read_bytes()] * 2
            answers = pool.map(lambda file: server.post(file, response_format="verbose_json").json(), files)
            assert (list(answers), loaded()) == ([first] * 2, 1)
        wait_until(lambda: not loaded())


def test_a_warning_from_loading_again_goes_to_the_log_and_not_to_a_client(tmp_path):
    cache = tmp_path / "private"
    with Server("--unload-after", 0, "--threads", 1, "-v", env={"STAPES_CACHE": str(cache)}) as server:
        server.said("unloaded tiny")
        cache.rename(tmp_path / "moved")
        cache.touch()  # no folder can be made in a file
        with connect(f"ws://127.0.0.1:{server.port}/v1/realtime", proxy=None) as live:
            created = json.loads(live.recv(PATIENCE_S))
        assert (created["type"], created.get("warnings")) == ("session.created", None)
        assert str(cache) in server.said("cannot keep the packed weights")
