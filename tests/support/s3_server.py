"""A real S3 server on loopback, and the settings that send clients to it and nowhere else."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.waiting import wait_until

KEY, SECRET = "tester", "not-a-secret"


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def s3_server(root):
    """Each folder in `root` is a bucket. The clients' settings are in the environment meanwhile."""
    rclone = shutil.which("rclone")
    if not rclone or b" s3 " not in subprocess.run([rclone, "serve", "--help"], capture_output=True).stdout:
        pytest.skip("needs rclone 1.65 or later")
    port = unused_port()
    flags = ["--addr", f"127.0.0.1:{port}", "--auth-key", f"{KEY},{SECRET}", "--dir-cache-time", "0s"]
    command = [rclone, "serve", "s3", root, "--config", os.devnull, "--log-file", os.devnull, *flags]
    with subprocess.Popen(command) as server, pytest.MonkeyPatch.context() as patch:
        try:
            for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
                patch.delenv(name)
            for name, value in {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "no_proxy": "127.0.0.1",
            }.items():
                patch.setenv(name, value)
            wait_until(lambda: server.poll() is not None or answers(port))
            assert server.poll() is None
            yield
        finally:
            server.kill()


def contents(folder):
    """What the files in and below a folder hold, but for hidden ones."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        path.as_posix(): (folder / path).read_bytes() for path in paths if not path.parts[0].startswith(".")
    }
