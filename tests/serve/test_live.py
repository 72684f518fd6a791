"""The realtime WebSocket through OpenAI's client, and Wyoming through the `wyoming` package's."""

import asyncio
import base64
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import soxr
from openai.types.beta.realtime import RealtimeServerEvent as BetaEvent
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.error import Error
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong

from stapes.serve.realtime.g711 import to_pcm
from tests.support.sample_text import plain
from tests.support.serving import SENTENCE, Server, pcm
from tests.support.waiting import PATIENCE_S, wait_until

DELTA, COMPLETED = (f"conversation.item.input_audio_transcription.{end}" for end in ("delta", "completed"))
EVENT = TypeAdapter(RealtimeServerEvent)
PAUSE = bytes(2 * 24000 * 2)


@pytest.fixture(scope="module")
def server():
    with Server("--wyoming", 0, "--max-duration", 150, key="open-sesame") as server:
        yield server


@pytest.fixture(scope="module")
def spoken(samples):
    return pcm(soxr.resample(samples, 16000, 24000))


class Session:
    """OpenAI's connection, with every event checked against the client's own types."""

    def __init__(self, server, **settings):
        self.connection = server.client.realtime.connect(websocket_connection_options={"proxy": None}).enter()
        self.buffer = self.connection.input_audio_buffer
        assert self.next().type == "session.created"
        self.settings = self.update(**{"transcription": {"model": "whisper-1", "language": "en"}} | settings)

    def next(self):
        return EVENT.validate_json(self.connection._connection.recv(PATIENCE_S))

    def wait_until(self, kind, count=1):
        events = []
        while sum(event.type == kind for event in events) < count:
            events.append(self.next())
            assert events[-1].type != "error" or kind == "error", events[-1]
        return events

    def update(self, **settings):
        self.connection.session.update(session={"type": "transcription", "audio": {"input": settings}})
        return self.wait_until("session.updated")[-1].session.audio.input

    def say(self, audio, block=4801):  # odd, so that samples are split
        for begin in range(0, len(audio), block):
            self.buffer.append(audio=base64.b64encode(audio[begin : begin + block]).decode())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()


def transcripts(events):
    return [plain(event.transcript) for event in events if event.type == COMPLETED]


def test_the_server_finds_the_turns(server, spoken):
    with Session(server, turn_detection={"type": "server_vad", "silence_duration_ms": 1000}) as session:
        assert session.settings.turn_detection.silence_duration_ms == 1000
        session.say(PAUSE + spoken + PAUSE + spoken + PAUSE)
        events = session.wait_until("conversation.item.done", 2)
    assert transcripts(events) == [SENTENCE, SENTENCE]
    first, second = (event for event in events if event.type == "input_audio_buffer.committed")
    assert (first.previous_item_id, second.previous_item_id) == (None, first.item_id)
    for item, begins_ms in ((first.item_id, 2000), (second.item_id, 10300)):
        own = [event for event in events if getattr(event, "item_id", None) == item]
        started, stopped, _, completed = (event for event in own if event.type != DELTA)
        assert started.audio_start_ms == pytest.approx(begins_ms, abs=500)
        assert stopped.audio_end_ms == pytest.approx(begins_ms + 6300, abs=500)
        assert "".join(event.delta for event in own if event.type == DELTA) == completed.transcript


def test_the_client_ends_the_turns(server, spoken):
    with Session(server, turn_detection=None) as session:
        session.say(spoken[:100_000])
        session.buffer.clear()
        session.wait_until("input_audio_buffer.cleared")
        session.say(spoken + PAUSE * 2)
        assert session.update(transcription={"prompt": "Bones."}).turn_detection is None  # within a turn
        session.say(spoken)
        session.buffer.commit()
        session.say(PAUSE)
        session.buffer.commit()
        events = session.wait_until(COMPLETED, 2)
        assert transcripts(events) == [f"{SENTENCE} {SENTENCE}", ""]
        assert not [event for event in events if "speech" in event.type]
        session.buffer.commit(event_id="mine")
        error = session.wait_until("error")[-1].error
        assert (error.code, error.event_id) == ("input_audio_buffer_commit_empty", "mine")


def test_words_come_before_the_turn_ends(server, spoken):
    with Session(server) as session:
        session.say(spoken[: 2 * 24000 * 5])
        assert SENTENCE.startswith(plain(session.wait_until(DELTA)[-1].delta))


def test_several_clients_and_one_faster_than_speech(server, spoken):
    def converse(turns):
        with Session(server, turn_detection={"type": "semantic_vad"}) as session:
            session.say((spoken + PAUSE) * turns, block=4_000_000)
            return transcripts(session.wait_until(COMPLETED, turns))

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(converse, [14, 1, 2])) == [[SENTENCE] * turns for turns in (14, 1, 2)]


def test_errors_leave_the_session_as_it_was(server, spoken):
    def update(**settings):
        return {"type": "session.update", "session": {"audio": {"input": settings}}}

    mistakes = [
        ("{", None),
        ([], None),
        ({"type": "response.create"}, "type"),
        ({"type": "input_audio_buffer.append", "audio": "not base64!"}, "audio"),
        ({"type": "input_audio_buffer.append"}, "audio"),
        ({"type": "session.update"}, "session"),
        (update(transcription={"model": "base"}), "model"),
        (update(transcription={"language": "elvish"}), "language"),
        (update(transcription={"keywords": [1]}), "keywords"),
        (update(format={"type": "audio/opus"}), "format"),
        (update(format={"type": "audio/pcm", "rate": 1}), "rate"),
        (update(turn_detection="yes"), "turn_detection"),
    ]
    with Session(server) as session:
        for event, param in mistakes:
            session.connection._connection.send(event if isinstance(event, str) else json.dumps(event))
            assert session.next().error.param == param
        session.say(spoken)
        session.buffer.commit()
        assert transcripts(session.wait_until(COMPLETED)) == [SENTENCE]


def test_warnings_come_with_the_session_that_caused_them(server):
    with Session(server) as session:
        for prompt, expected in (("word " * 300, ["the prompt has 300"]), ("Bones.", [])):
            audio = {"input": {"transcription": {"prompt": prompt}}}
            session.connection.session.update(session={"type": "transcription", "audio": audio})
            assert [one[:18] for one in session.next().to_dict().get("warnings", [])] == expected
    assert "prompt" not in "".join(server.log)


def test_a_session_has_a_longest_length_and_leaving_frees_its_place(server, spoken):
    with Session(server) as session:
        session.say(PAUSE * 76, block=len(PAUSE))
        assert session.next().error.code == "session_expired"
    with Session(server) as session:
        session.say(spoken * 20, block=len(spoken) * 20)
        session.connection._connection.socket.shutdown(socket.SHUT_RDWR)
    wait_until(lambda: server.metric("stapes_live_connections") == 0)
    assert not [line for line in server.log if "error" in line]


def decode(data, law):
    codec = av.CodecContext.create(f"pcm_{law}", "r")
    codec.sample_rate, codec.layout = 8000, "mono"
    return codec.decode(av.Packet(data))[0].to_ndarray()[0]


@pytest.mark.parametrize(("law", "encoding"), [("mulaw", "audio/pcmu"), ("alaw", "audio/pcma")])
def test_telephone_audio_is_decoded_as_ffmpeg_does(law, encoding):
    assert to_pcm(bytes(range(256)), encoding) == decode(bytes(range(256)), law).tobytes()


def test_the_beta_protocol_with_telephone_audio(server, samples):
    levels = decode(bytes(range(256)), "mulaw") / 32768
    audio = np.abs(soxr.resample(samples, 16000, 8000)[:, None] - levels).argmin(axis=1).astype(np.uint8)
    opening = {"extra_query": {"intent": "transcription"}, "websocket_connection_options": {"proxy": None}}
    with server.client.beta.realtime.connect(model="gpt-4o-realtime-preview", **opening) as connection:
        assert json.loads(connection.recv_bytes())["type"] == "transcription_session.created"
        settings = {"input_audio_format": "g711_ulaw", "input_audio_transcription": {"language": "en"}}
        connection.transcription_session.update(session=settings | {"turn_detection": None})
        updated = connection.recv()
        assert (updated.type, updated.session.input_audio_format) == (
            "transcription_session.updated",
            "g711_ulaw",
        )
        connection.input_audio_buffer.append(audio=base64.b64encode(audio).decode())
        connection.input_audio_buffer.commit()
        events = []
        while not transcripts(events):
            events.append(TypeAdapter(BetaEvent).validate_json(connection._connection.recv(PATIENCE_S)))
    assert "conversation.item.created" in [event.type for event in events]
    assert transcripts(events) == [SENTENCE]


def utterance(audio, rate=16000, channels=1):
    """As Home Assistant sends it."""
    shape = {"rate": rate, "width": 2, "channels": channels}
    chunks = [AudioChunk(audio=audio[at : at + 2048], **shape) for at in range(0, len(audio), 2048)]
    return [AudioStart(**shape), *chunks, AudioStop()]


def ask(server, *requests):
    """The answer to each list of messages, on one connection. None is its end."""

    async def converse():
        answers = []
        async with asyncio.timeout(PATIENCE_S), AsyncClient.from_uri(server.wyoming_url) as client:
            for messages in requests:
                for message in messages:
                    await client.write_event(message.event())
                answers.append(await client.read_event())
        return answers

    return asyncio.run(converse())


def test_wyoming(server, model, samples):
    stereo = np.stack([soxr.resample(samples, 16000, 44100)] * 2)
    info, pong, *answers = ask(
        server,
        [Describe()],
        [Ping(text="hello")],
        [Transcribe(language="en-US", transcript_names=["Kitchen"] * 2000), *utterance(pcm(samples))],
        utterance(pcm(stereo), 44100, 2),
        [Transcribe(name="tiny"), *utterance(b"")],
    )
    (program,) = Info.from_event(info).asr
    assert program.installed
    assert [(one.name, one.installed, tuple(one.languages)) for one in program.models] == [
        ("tiny", True, model.languages)
    ]
    assert Pong.from_event(pong).text == "hello"
    transcribed = [(plain(one.text), one.language) for one in map(Transcript.from_event, answers)]
    assert transcribed == [(SENTENCE, "en"), (SENTENCE, "en"), ("", None)]


def test_a_name_in_the_house_is_no_replacement(server, samples):
    request = Transcribe(language="en", transcript_names=["Bone => Light", "Away =>"])
    (answer,) = ask(server, [request, *utterance(pcm(samples))])
    assert plain(answer.data["text"]) == SENTENCE


def test_wyoming_warnings_go_to_the_client(samples):
    with Server("--wyoming", 0, "--prompt", "word " * 300) as server:
        at_start = list(server.log)
        (answer,) = ask(server, utterance(pcm(samples[:16000])))
        assert answer.data["warnings"][0].startswith("the prompt has 300 tokens")
        assert server.log == at_start


@pytest.mark.parametrize(
    ("messages", "code"),
    [
        ([Transcribe(name="base"), AudioStart(16000, 2, 1)], "model_not_found"),
        ([Transcribe(language="elvish"), AudioStart(16000, 2, 1)], "invalid_value"),
        ([AudioChunk(0, 2, 1, b"00")], "invalid_value"),
        ([AudioChunk(16000, 2, 1, b"00"), AudioChunk(8000, 2, 1, b"00")], "invalid_value"),
        ([AudioChunk(100, 2, 1, bytes(2 * 100 * 151))], "audio_too_long"),
    ],
)
def test_wyoming_closes_after_an_error(server, messages, code):
    error, end = ask(server, messages, [])
    assert (Error.from_event(error).code, end) == (code, None)


def wyoming_socket(server):
    return socket.create_connection(("127.0.0.1", int(server.wyoming_url.rpartition(":")[2])), PATIENCE_S)


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"POST / HTTP/1.1\r\n", b""),
        (b"[1]\n", b""),
        (b'{"type": "audio-chunk", "payload_length": 99999999999}\n', b"request_too_large"),
    ],
)
def test_what_is_not_wyoming(server, sent, answer):
    with wyoming_socket(server) as connection, connection.makefile("rb") as replies:
        connection.sendall(sent)
        assert answer in (received := replies.read())
        assert bool(received) == bool(answer)


def test_a_wyoming_client_that_leaves_frees_its_work(server, samples):
    async def leave():
        async with AsyncClient.from_uri(server.wyoming_url) as client:
            for message in (AudioChunk(16000, 2, 1, pcm(samples) * 23), AudioStop()):
                await client.write_event(message.event())

    transcribed_s = server.metric("stapes_audio_seconds_total")
    asyncio.run(leave())
    wait_until(lambda: server.metric("stapes_requests_total", route="wyoming", status="499"))
    assert server.metric("stapes_audio_seconds_total") == transcribed_s
    assert not [line for line in server.log if "error" in line]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_strangers_to_wyoming_and_the_last_words_at_sigterm(spoken):
    with Server("--wyoming", 0, "--wyoming-from", "192.0.2.0/24") as server, Session(server) as session:
        assert Error.from_event(ask(server, [])[0]).code == "address_not_allowed"
        session.update(turn_detection=None)
        session.say(spoken)
        session.connection.session.update(session={"type": "transcription"})
        session.wait_until("session.updated")  # so all of the audio has arrived
        server.process.send_signal(signal.SIGTERM)
        events = session.wait_until("error")
        assert (transcripts(events), events[-1].error.code) == ([SENTENCE], "shutting_down")
        with pytest.raises(ConnectionClosed, match="1001"):
            session.next()
        assert server.wait_for_exit() == 0
