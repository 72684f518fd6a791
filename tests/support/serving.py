"""A real `stapes serve` on a loopback port, and ways to talk to it."""

import io
import os
import re
import socket
import subprocess
import sys
import threading
import wave

import httpx2
import numpy as np
import openai
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import PATIENCE_S, wait_until

SENTENCE = "the smallest bone in your body sits inside your ear and it carries every word that you hear"
TRANSCRIPTIONS, JOBS = "/v1/audio/transcriptions", "/v1/jobs"


def pcm(samples):
    return np.rint(np.asarray(samples) * 32767).astype("<i2").T.tobytes()


def wav(samples, repeats=1):
    """Quick even for an hour."""
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((len(np.atleast_2d(samples)), 2, 16000, 0, "NONE", ""))
        sound.writeframes(pcm(samples) * repeats)
    return file.getvalue()


def call(samples):
    """Two channels that take turns: the sample, and then the sample again, more softly."""
    quiet = np.zeros(len(samples) + 8000, np.float32)
    return wav([np.concatenate([samples, quiet]), np.concatenate([quiet, samples / 2])])


class Server:
    def __init__(self, *flags, key=None, env=(), launcher=("-m", "stapes"), wait=True):
        environment = {name: value for name, value in os.environ.items() if name != "STAPES_API_KEY"}
        environment |= dict(env) | ({"STAPES_API_KEY": key} if key else {})
        command = [sys.executable, *launcher, "serve", "--model", "tiny", "--port", "0", *map(str, flags)]
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
        )
        self.key, self.log = key, []
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        self.url, *wyoming = re.findall(r"\w+://[\d.:]+", self.said("listening on"))
        self.port = int(self.url.rpartition(":")[2])
        self.wyoming_url = wyoming[0] if wyoming else None
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx2.Client(
            base_url=self.url, headers=self.headers, timeout=PATIENCE_S, trust_env=False
        )
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            websocket_base_url=f"ws://127.0.0.1:{self.port}/v1",
            api_key=key or "unused",
            max_retries=0,
            http_client=httpx2.Client(timeout=PATIENCE_S, trust_env=False),
        )
        if wait:
            self.said("ready")

    def _read_log(self):
        for line in self.process.stderr:
            self.log.append(line)

    def said(self, words):
        """Wait for a line of the log."""

        def found():
            alive = self._reader.is_alive()
            line = next((line for line in self.log if words in line), None)
            assert line or alive, "".join(self.log)
            return line

        return wait_until(found)

    def post(self, audio, name="clip.wav", headers=None, **fields):
        return self.http.post(TRANSCRIPTIONS, files={"file": (name, audio)}, data=fields, headers=headers)

    def submit(self, audio, headers=None, **fields):
        """Return the path of a new job."""
        answer = self.http.post(JOBS, files={"file": ("a.wav", audio)}, data=fields, headers=headers)
        assert answer.status_code == 202, answer.text
        return answer.headers["location"]

    def ended(self, job):
        """Wait for the job at that path to end, and return it."""
        return wait_until(lambda: (state := self.http.get(job).json())["expires_at"] and state)

    def begin(self, audio, share=1.0, headers=None, **fields):
        """A socket on which that share of a request has been sent."""
        request = self.http.build_request(
            "POST", TRANSCRIPTIONS, files={"file": ("a.wav", audio)}, data=fields, headers=headers
        )
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        body, connection = request.read(), self.connect()
        connection.sendall(f"POST {TRANSCRIPTIONS} HTTP/1.1\r\n{head}\r\n".encode())
        connection.sendall(body[: round(share * len(body))])
        return connection

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_for_requests(self, count):
        wait_until(lambda: self.metric("stapes_requests_under_way") == count)

    def wait_for_exit(self):
        status = self.process.wait(PATIENCE_S)
        self._reader.join()
        return status

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.http.close()
        self.client.close()
        self.process.kill()
        self.wait_for_exit()
        self.process.__exit__(None, None, None)
