"""Who may ask, how much, and how the server starts and stops. Nothing here listens beyond loopback."""

import os
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import time
from contextlib import suppress
from http.client import HTTPResponse

import httpx2
import numpy as np
import openai
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from stapes import cli
from stapes.errors import OptionError
from stapes.serve.bodies import read_timeout_s
from stapes.serve.errors import ApiError
from stapes.serve.keys import ApiKeys, read_keys
from stapes.serve.middleware import AccessPolicy
from stapes.serve.settings import Access
from stapes.serve.sockets import permitted_address
from tests.support.media import encode
from tests.support.sample_text import plain
from tests.support.serving import SENTENCE, TRANSCRIPTIONS, Server, wav
from tests.support.waiting import PATIENCE_S, wait_until

KEY, FRIEND = "c2VjcmV0/+=", "https://friend.example"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def no_key_of_the_users(monkeypatch):
    monkeypatch.delenv("STAPES_API_KEY", raising=False)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def server(scratch):
    limits = ["--max-upload", 3, "--max-duration", "1:00", "--max-queue", 2, "--max-live", 1]
    with Server(*limits, "--allow-origin", FRIEND, "-v", key=KEY, env={"TMPDIR": str(scratch)}) as server:
        yield server


def answer_on(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read().decode()


def dial(server, **settings):
    return connect(f"ws://127.0.0.1:{server.port}/v1/realtime", proxy=None, **settings)


def refusal_of_socket(server, **settings):
    with pytest.raises(InvalidStatus) as caught, dial(server, **settings):
        pass
    return caught.value.response.status_code


def test_the_key(server, sample):
    with pytest.raises(openai.AuthenticationError) as caught:
        server.client.with_options(api_key=KEY[:-1]).audio.transcriptions.create(file=sample, model="tiny")
    assert caught.value.code == "invalid_api_key"
    assert server.client.models.list().data
    with httpx2.Client(base_url=server.url, trust_env=False) as stranger:
        for path in ("/v1/models", "/metrics", "/page/settings", "/health/../metrics", "/nothing"):
            assert stranger.get(path).status_code == 401
        for path in ("/health", "/", "/static/main.js"):
            assert stranger.get(path).status_code == 200
    assert refusal_of_socket(server) == 401
    assert refusal_of_socket(server, subprotocols=["realtime", "openai-insecure-api-key.wrong"]) == 401


def test_other_sites(server, sample):
    for origin in ("https://stranger.example", "null", "http://127.0.0.1:1", FRIEND + ".example"):
        answer = server.post(sample.read_bytes(), headers={"Origin": origin})
        assert answer.status_code == 403
        assert "access-control-allow-origin" not in answer.headers
        assert refusal_of_socket(server, origin=origin, additional_headers=server.headers) == 403
    assert server.http.get("/v1/models", headers={"Origin": server.url}).status_code == 200
    asking = {"Origin": FRIEND, "Access-Control-Request-Method": "POST", "Authorization": ""}
    for answer in (
        server.http.options(
            TRANSCRIPTIONS, headers=asking | {"Access-Control-Request-Headers": "authorization"}
        ),
        server.http.get("/v1/models", headers={"Origin": FRIEND}),
    ):
        assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, FRIEND)


@pytest.mark.parametrize(
    ("host", "public", "answered"),
    [
        ("localhost:8000", False, True),
        ("[::1]:8000", False, True),
        ("192.0.2.7", True, True),
        ("STT.example.:443", False, True),
        ("host.docker.internal:8000", False, True),
        ("stapes:8000", True, True),
        ("nas.local", True, True),
        ("nas.local", False, False),
        ("rebound.example:8000", True, False),
        ("localhost.rebound.example", False, False),
        ("127.0.0.1.rebound.example", False, False),
    ],
)
def test_the_names_that_a_server_without_a_key_answers_to(host, public, answered):
    policy = AccessPolicy(Access(allow_host=["stt.example"]), ApiKeys([]), public, ())
    scope = {"path": "/", "headers": [(b"host", host.encode()), (b"origin", f"http://{host}".encode())]}
    if answered:
        assert policy.check(scope) is None
    else:
        with pytest.raises(ApiError, match="--allow-host"):
            policy.check(scope)


@pytest.mark.parametrize(
    ("name", "value", "remote"),
    [
        ("x-forwarded-for", "192.0.2.7", True),
        ("x-forwarded-for", "127.0.0.1, 192.0.2.7", True),
        ("x-forwarded-for", "192.0.2.7, 127.0.0.1", True),
        ("x-real-ip", "2001:db8::1", True),
        ("forwarded", 'proto=https;For="[2001:db8::1]:4711"', True),
        ("forwarded", "for=unknown", True),
        ("x-forwarded-for", "::ffff:127.0.0.1, ::1", False),
        ("forwarded", 'for="[::1]:4711", for=127.0.0.1;by=192.0.2.7', False),
    ],
)
def test_a_proxy_does_not_open_a_server_without_a_key_to_other_machines(name, value, remote):
    def refusal(access, keys=(), path="/v1/models"):
        headers = [(name.encode(), value.encode()), (b"authorization", f"Bearer {KEY}".encode())]
        try:
            AccessPolicy(access, ApiKeys(keys), False, ["/health"]).check({"path": path, "headers": headers})
        except ApiError as error:
            return error.code
        return None

    assert refusal(Access()) == ("proxy_not_allowed" if remote else None)
    assert refusal(Access(), path="/health") is None
    assert refusal(Access(), keys=[KEY]) is None
    assert refusal(Access(allow_anyone=True)) is None


def test_a_playlist_fetches_and_reads_nothing(server, sample):
    with socket.create_server(("127.0.0.1", 0)) as bait:
        url = f"http://127.0.0.1:{bait.getsockname()[1]}/a.wav"
        for target in (url, sample):
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:7\n#EXTINF:7,\n{target}\n#EXT-X-ENDLIST\n"
            concat = f"ffconcat version 1.0\nfile '{target}'\n"
            # With a tag before it or noise after it, it no longer looks like text, and FFmpeg gets it.
            for text in (hls, concat):
                for content in (text, "ID3\3\0\0\0\0\0\0" + text, text + "\0\1\2" * 2000):
                    for name in ("list.m3u8", str(target)):
                        assert server.post(content.encode(), name).json()["error"]["code"] == "invalid_audio"
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


def test_too_large(server):
    assert answer_on(server.begin(bytes(4_000_000), share=0))[0] == 413  # before any of it is sent
    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    unannounced = server.http.post(TRANSCRIPTIONS, content=iter([head, *[bytes(10**6)] * 4]), headers=headers)
    assert unannounced.json()["error"]["code"] == "request_too_large"
    with pytest.raises(openai.APIStatusError, match="limit of 3 MB") as caught:
        server.client.audio.transcriptions.create(file=("a.wav", bytes(20_000_000)), model="whisper-1")
    assert caught.value.status_code == 413
    closing = server.connect()  # as urllib does it: all is sent before anything is read
    head = f"POST {TRANSCRIPTIONS} HTTP/1.0\r\nContent-Length: 20000000\r\n\r\n"
    closing.sendall(head.encode() + bytes(20_000_000))
    assert answer_on(closing)[0] == 401


@pytest.mark.parametrize("stated_s", [90, 0, 5], ids=["honest", "unstated", "understated"])
def test_too_long(server, tmp_path, stated_s):
    flac = bytearray(encode(tmp_path / "a.flac", np.zeros((2, 90 * 1000)), 1000, codec="flac").read_bytes())
    assert struct.unpack_from(">I", flac, 22) == (90 * 1000,)
    struct.pack_into(">I", flac, 22, stated_s * 1000)
    for dialogue in ("false", "true"):
        answer = server.post(bytes(flac), dialogue=dialogue)
        assert (answer.status_code, answer.json()["error"]["code"]) == (413, "audio_too_long")
    assert server.post(wav(np.zeros(16000), 60)).status_code == 200


def test_a_trickle_runs_out_of_time():
    minute_ago = time.monotonic() - 61
    assert read_timeout_s(60, minute_ago, received=1_000_000) == 60
    assert read_timeout_s(60, minute_ago, received=61) < 0


def test_a_full_queue(server, sample):
    server.wait_for_requests(0)  # an earlier test's request may still hold a place
    waiting = [server.begin(sample.read_bytes(), share=0.5) for _ in range(2)]
    server.wait_for_requests(2)
    with pytest.raises(openai.RateLimitError) as caught:
        server.client.audio.transcriptions.create(file=sample, model="whisper-1")
    assert caught.value.response.headers["retry-after"] == "1"
    assert server.http.get("/health").status_code == 200
    for connection in waiting:
        connection.close()
    server.wait_for_requests(0)


def test_too_many_live_connections(server):
    with dial(server, additional_headers=server.headers):
        assert refusal_of_socket(server, additional_headers=server.headers) == 429
    wait_until(lambda: server.metric("stapes_live_connections") == 0)


def test_nothing_is_kept_or_logged(server, samples, scratch):
    on_disk = wav(np.concatenate([samples, np.zeros(40 * 16000)]))
    assert plain(server.post(on_disk, "private.wav", prompt="Private.").json()["text"]) == SENTENCE
    server.post(b"private", "private.wav", model="private")
    server.http.get("/private?private")
    server.wait_for_requests(0)
    server.said(f"{TRANSCRIPTIONS} 200")
    assert not any(
        word in "".join(server.log).lower() for word in ("private", "smallest", KEY.lower(), "error")
    )
    assert not list(scratch.iterdir())
    if os.path.isdir(descriptors := f"/proc/{server.process.pid}/fd"):  # noqa: PTH112
        assert not [one for one in os.scandir(descriptors) if str(scratch) in os.path.realpath(one)]


def test_a_failure_is_logged_without_its_message(caplog):
    try:
        raise KeyError("words of a transcript")
    except KeyError as error:
        api_error = ApiError.of(error)
    assert (api_error.status, api_error.fields()["type"]) == (500, "server_error")
    assert "transcript" not in caplog.text + str(api_error)


# Holds the loading back until a line comes on standard input.
SLOW_START = """
import sys, stapes, stapes.cli
load = stapes.load
stapes.load = lambda *names, **options: input() or load(*names, **options)
sys.exit(stapes.cli.main())
"""


@posix
def test_from_loading_to_sigterm(samples):
    with Server("--client-timeout", 1, launcher=("-c", SLOW_START), wait=False) as server:
        health = server.http.get("/health")
        assert (health.status_code, health.json()) == (503, {"status": "loading"})
        assert server.http.get("/health", headers={"Host": "rebound.example"}).status_code == 403
        early = server.begin(wav(samples))
        stalled, mute = server.begin(wav(samples), share=0.5), server.connect()
        mute.sendall(b"GET /health HTTP/1.1\r\nHost: local")
        assert answer_on(stalled)[0] == 408
        with mute:
            assert mute.recv(1) == b""
        print(file=server.process.stdin, flush=True)
        assert SENTENCE in plain(answer_on(early)[1])
        assert server.http.get("/health").json() == {"status": "ok"}

        server.said("ready")
        running = server.begin(wav(samples, 40))
        server.wait_for_requests(1)
        server.process.send_signal(signal.SIGTERM)
        status, body = answer_on(running)
        assert (status, '"seconds":25' in body) == (200, True)
        assert server.wait_for_exit() == 0


def test_stalled_clients_are_dropped_and_a_silent_websocket_is_not():
    request = b"GET /static/main.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with Server("--client-timeout", 1) as server, dial(server) as silent:
        assert "session.created" in silent.recv(PATIENCE_S)
        with server.connect() as between_requests, HTTPResponse(between_requests) as response:
            between_requests.sendall(request)
            response.begin()
            response.read()
            between_requests.sendall(request[:20])  # which stops uvicorn's own timer
            assert between_requests.recv(1) == b""
        silent.send('{"type": "input_audio_buffer.clear"}')
        assert "cleared" in silent.recv(PATIENCE_S)
        with server.connect() as not_reading, suppress(ConnectionError):
            not_reading.sendall(request * 5000)  # more responses than the sockets' buffers hold
            wait_until(lambda: not_reading.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
        assert 1 < server.metric("stapes_requests_total", route="/static/main.js") < 5000


@posix
def test_a_stopping_server_takes_no_more_and_a_second_signal_ends_it(samples):
    with Server() as server, server.begin(wav(samples), share=0.5):
        server.wait_for_requests(1)
        server.process.send_signal(signal.SIGTERM)
        server.said("stopping")
        assert server.http.get("/health").json() == {"status": "stopping"}
        assert server.post(wav(samples)).json()["error"]["code"] == "shutting_down"
        server.process.send_signal(signal.SIGTERM)
        assert server.wait_for_exit() == 128 + signal.SIGTERM


def test_a_model_that_cannot_be_loaded_ends_the_server(tmp_path):
    with Server("--model", tmp_path / "gone.gguf", wait=False) as server:
        assert server.wait_for_exit() == 1
        assert server.log[1:] == [f"stapes: error: {tmp_path / 'gone.gguf'}: no such file or folder\n"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    with Server("--tls-cert", cert, "--tls-key", key, launcher=("-c", SLOW_START), wait=False) as server:
        trust = ssl.create_default_context(cafile=cert)
        assert server.url.startswith("https://")
        assert httpx2.get(server.url, verify=trust, trust_env=False, timeout=PATIENCE_S).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7"])
def test_a_public_address_needs_a_key_or_a_flag(host):
    """This decides before any socket is made."""
    with pytest.raises(OptionError, match="needs an API key"):
        permitted_address(Access(host=host), ApiKeys([]))
    with pytest.raises(OptionError, match="Wyoming has no keys"):
        permitted_address(Access(host=host, wyoming=10300), ApiKeys([KEY]))
    assert permitted_address(
        Access(host=host, wyoming=10300, wyoming_from=["192.0.2.0/24"]), ApiKeys([KEY])
    ).public
    assert permitted_address(Access(host=host, allow_anyone=True), ApiKeys([])).public
    assert not permitted_address(Access(), ApiKeys([])).public


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host", "0.0.0.0"], "needs an API key"),
        (["--host", ""], "--host is empty"),
        (["--port", "70000"], "from 0 to 65535"),
        (["--wyoming", "8000"], "a port of its own"),
        (["--wyoming", "1", "--wyoming-from", "kitchen"], "--wyoming-from"),
        (["--allow-origin", "example.org"], "such as https://example.org"),
        (["--max-queue", "0"], "above 0"),
        (["--api-key-file", "missing.txt"], "cannot read the key file"),
        (["--tls-cert", "missing.pem"], "cannot serve HTTPS"),
        (["--alias", "large"], "NAME=MODEL"),
        (["--alias", "large=base"], "base is not served"),
        (["-m", "tiny", "-m", "base", "--alias", "tiny=base"], "already the name"),
        (["--unload-after", "-1"], "--unload-after must be"),
        (["--job-dir", ""], "--job-dir is empty"),
        (["--dialogue"], "unknown option"),
        (["base"], "--model"),
    ],
)
def test_bad_flags(capsys, monkeypatch, flags, words):
    monkeypatch.setattr("stapes.serve.server.listen", lambda *_: pytest.fail("it would have listened"))
    assert cli.main(["serve", *flags]) == 2
    assert words in capsys.readouterr().err


def test_a_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert cli.main(["serve", "--port", port]) == 1
    assert f"port {port} of 127.0.0.1 is in use" in capsys.readouterr().err


def test_keys_from_a_file_and_the_environment(tmp_path, monkeypatch):
    (path := tmp_path / "keys").write_text("# the kitchen\r\none \r\n\r\ntwo\r\n", encoding="utf-8-sig")
    monkeypatch.setenv("STAPES_API_KEY", "three")
    accepted = filter(read_keys(path).owner, ["one", "two", "three", "", "on", "# the kitchen", "é"])
    assert list(accepted) == ["one", "two", "three"]
    path.write_text("my secret\n")
    with pytest.raises(OptionError, match="line 1 is not a key") as caught:
        read_keys(path)
    assert "secret" not in str(caught.value).replace(str(path), "")
    path.write_text("secret\n", encoding="utf-16")
    with pytest.raises(OptionError, match="is not UTF-8"):
        read_keys(path)
    monkeypatch.setenv("STAPES_API_KEY", "")
    with pytest.raises(OptionError, match="STAPES_API_KEY is empty"):
        read_keys(None)
