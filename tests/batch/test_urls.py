"""Inputs and outputs at URLs, without a cluster."""

import functools
import http.server
import shutil
import threading
from pathlib import Path

import fsspec
import pytest

import stapes
from stapes.cli import main
from tests.support.s3_server import contents, s3_server
from tests.support.sample_text import SAMPLE_WORDS, words


@pytest.fixture(scope="module")
def buckets(tmp_path_factory):
    root = tmp_path_factory.mktemp("s3")
    with s3_server(root):
        yield root


@pytest.fixture
def bucket(buckets, tmp_path):
    """The folder behind a new bucket."""
    folder = buckets / tmp_path.name.replace("_", "-").lower()
    folder.mkdir()
    yield folder
    fsspec.get_filesystem_class("s3").clear_instance_cache()


@pytest.fixture
def run(model, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(stapes, "load", lambda *_, **__: model)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main([*map(str, arguments), "--language", "en", "--beam-size", "1"]) == status
        return capsys.readouterr()

    return run


def fill(folder, sample, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sample, folder / name)


def test_a_folder_in_a_bucket_gives_the_same_files_as_one_on_disk(run, bucket, sample):
    fill(bucket / "in", sample, "a.wav", "a.wave", "2024/b c+é[1].wav", ".hidden/x.wav", "cover.jpg")
    run(bucket / "in", "-o", "out", "-f", "srt,json")
    told = run(f"s3://{bucket.name}/in/", "-o", f"s3://{bucket.name}/out", "-f", "srt,json")
    assert contents(bucket / "out") == contents(Path("out"))
    assert len(contents(Path("out"))) == 6
    assert "passed over 1 file not named as audio or video, such as cover.jpg" in told.err
    assert not [path for path in (bucket / "out").rglob("*") if path.is_file() and ".stapes" in str(path)]


def test_a_rerun_does_only_what_failed_changed_or_has_gone(run, bucket, sample):
    fill(bucket / "in", sample, "a.wav", "b.wav", "c.wav")
    (bucket / "in" / "broken.mp3").write_bytes(b"not audio")
    line = (f"s3://{bucket.name}/in", "-o", f"s3://{bucket.name}/out", "--verbose")
    assert f"error: s3://{bucket.name}/in/broken.mp3: " in run(*line, status=1).err
    (bucket / "out" / "b.txt").unlink()
    (bucket / "in" / "c.wav").write_bytes(sample.read_bytes() + bytes(2))
    told = run(*line, status=1).err
    assert f"skipping s3://{bucket.name}/in/a.wav: finished" in told
    assert [Path(line).name for line in told.splitlines() if " -> " in line] == ["b.txt", "c.txt"]


def test_patterns_and_single_files(run, bucket, sample):
    fill(bucket, sample, "mon/talk.wav", "tue/talk.wav", "tue/other.wav")
    run(f"s3://{bucket.name}/*/t*.wav", "-o", "out")
    assert sorted(contents(Path("out"))) == ["mon-talk.txt", "tue-talk.txt"]
    run(sample, "--output", f"s3://{bucket.name}/said.vtt")
    assert (bucket / "said.vtt").read_text().startswith("WEBVTT")
    assert words(run(f"s3://{bucket.name}/tue/other.wav").out) == SAMPLE_WORDS


def test_trouble_with_a_store_is_one_line_before_any_work(run, bucket, sample, monkeypatch):
    monkeypatch.setattr(stapes, "load", None)
    fill(bucket, sample, "a.wav")
    url = f"s3://{bucket.name}"
    for arguments, status, message in [
        ([f"{url}/b.wav"], 1, f"{url}/b.wav: No such file"),
        ([f"{url}/*.mp3"], 1, "no file matches"),
        ([sample, "-o", "s3://no-such-bucket/out"], 1, "s3://no-such-bucket/out: cannot write"),
        ([f"{url}/a.wav", "--output", f"{url}/a.wav"], 2, "would overwrite the recording"),
    ]:
        (line,) = run(*arguments, status=status).err.splitlines()
        assert message in line
    assert not (bucket.parent / "no-such-bucket").exists()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    (line,) = run(f"{url}/a.wav", status=1).err.splitlines()
    assert "Forbidden" in line or "signature" in line


def test_a_web_address_is_read_even_without_ranges(run, sample, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    fill(tmp_path / "site", sample, "my talk.wav")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        run(f"{site}/my%20talk.wav?key=a/b.c", "-o", "out")
        assert f"error: {site}/gone.wav: File not found" in run(f"{site}/gone.wav", status=1).err
        assert "can only be read" in run(sample, "-o", f"{site}/out", status=1).err
        server.shutdown()
    assert words(Path("out/my talk.txt").read_text()) == SAMPLE_WORDS


def test_no_key_leads_out_of_the_output_folder(run, sample, tmp_path):
    store = fsspec.filesystem("memory")
    for key in ("../up.wav", f"/{tmp_path.as_posix()}/root.wav"):
        store.pipe_file(f"/keys/{key}", sample.read_bytes())
    run("memory://keys", "-o", "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert [path.name for path in Path("out").rglob("*.txt")] == ["root.txt"]


def test_file_urls_are_paths_and_an_unknown_scheme_is_refused(run, sample, tmp_path):
    run(sample.as_uri(), "-o", (tmp_path / "my out").as_uri())
    assert words(Path("my out/hello.txt").read_text()) == SAMPLE_WORDS
    assert "nonsense" in run("nonsense://a/b.wav", status=2).err
    assert "--save" in run("-m", "tiny", "--save", "memory://tiny.gguf", status=2).err
