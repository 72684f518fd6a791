"""What happens to a file that is in an output's way."""

import os
import stat
import struct
import sys
import tracemalloc
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest

import stapes
from stapes.cli import main
from tests.support.folders import KEPT, Echo, kept, names, record, result_of, write

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root gives files away")


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def echo(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    model = Echo()
    monkeypatch.setattr(stapes, "load", lambda *_, **__: model)
    before = os.umask(0o022)
    yield model
    os.umask(before)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        assert main(line.split()) == status
        return [line for line in capsys.readouterr().err.splitlines() if " done, " not in line]

    return run


def stop_at(echo, line, last):
    def stop(word):
        if word == last:
            raise Killed

    echo.on_word = stop
    with pytest.raises(Killed):
        main(line.split())
    echo.on_word = lambda _: None


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_another_recording_of_the_same_name_keeps_the_first_ones_transcript(run):
    record("mon/ZOOM0001.flac", "monday")
    record("tue/ZOOM0001.flac", "tuesday")
    assert run("mon -o out") == []
    (line,) = run("tue -o out")
    assert Path("out/ZOOM0001.txt").read_text() == "tuesday/5\n"
    copy = Path(line.partition(" is kept as ")[2])
    assert (copy.parent, copy.read_text()) == (Path("out", KEPT), "monday/5\n")
    for day in ("mon", "tue") * 3:
        assert len(run(f"{day} -o out")) == 1
    assert kept("out") == [b"monday/5\n", b"tuesday/5\n"]


def test_so_does_one_of_the_same_path_size_and_date(run):
    for word in ("one", "two"):
        record("card/a.wav", word)
        run("card -o out")
    assert kept("out") == [b"one/5\n"]


def test_subtitles_that_the_owner_made_or_corrected_are_kept(run):
    for name in "abc":
        write(f"films/{name}.mkv", name)
    write("films/a.srt", "made")
    assert len(run("films -o films -f srt")) == 1
    write("films/b.srt", "corrected")
    assert len(run("films -o films -f srt --beam-size 2")) == 1
    assert kept("films") == [b"corrected", b"made"]
    assert all(f"{name}/2" in Path(f"films/{name}.srt").read_text() for name in "abc")


def test_our_own_output_for_the_same_recording_is_just_replaced(run):
    write("a.wav", "word")
    write("out/a.txt", "")
    for beam_size in (1, 2, 2, 3):
        assert run(f"a.wav -o out -f txt,json --beam-size {beam_size}") == []
    assert names("out") == ["a.json", "a.txt"]


def test_corrections_stay_the_users_though_a_run_has_come_to_the_same_text(run):
    write("a.wav", "word")
    write("a.txt", "word/2\n")
    assert run("a.wav -o . --beam-size 2") == []
    run("a.wav -o .")
    assert kept() == [b"word/2\n"]


@pytest.mark.parametrize("state", ["new", "a.wav/unusable"])
def test_without_the_record_a_different_file_is_kept(run, monkeypatch, state):
    write("a.wav", "word")
    run("a.wav -o out")
    monkeypatch.setenv("XDG_STATE_HOME", str(Path(state).absolute()))
    assert run("a.wav -o out") == []
    run("a.wav -o out --beam-size 2")
    assert kept("out") == [b"word/5\n"]


def test_a_kept_file_that_was_edited_there_is_not_replaced_either(run):
    write("a.wav", "word")
    for _ in range(2):
        write("a.txt", "mine")
        run("a.wav -o .")
        write(min(Path(KEPT).iterdir(), key=lambda path: len(path.name)), "edited again")
    assert kept() == [b"edited again", b"mine"]


def test_a_file_that_cannot_be_kept_stays_and_the_transcript_is_printed(capsys):
    for name in ("a.wav", "a.txt", KEPT):
        write(name, "mine")
    assert main(["a.wav", "-o", "."]) == 1
    told = capsys.readouterr()
    assert (told.out, Path("a.txt").read_text()) == ("mine/5\n", "mine")
    assert f"{KEPT} is not a folder" in told.err


@posix
def test_a_long_name_and_a_link(run):
    write("a.wav", "word")
    Path("link.txt").symlink_to(write(f"far/{'é' * 125}.txt", "mine"))
    run("a.wav --output link.txt")
    assert Path("link.txt").is_symlink() and kept("far") == [b"mine"]


def test_a_store_keeps_files_too(run):
    store = fsspec.filesystem("memory")
    record("mon/a.wav", "monday")
    record("tue/a.wav", "tuesday")
    line = "-o memory://replacing/out"
    assert run(f"mon {line} --beam-size 1") + run(f"mon {line}") == []
    for day in ("tue", "mon", "tue"):
        (told,) = run(f"{day} {line}")
    assert store.cat_file(told.partition(" is kept as ")[2]) == b"monday/5\n"
    assert sorted(map(store.cat_file, store.find("/replacing"))) == [b"monday/5\n", *[b"tuesday/5\n"] * 2]
    store.rm("/replacing", recursive=True)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--save", "--save replaces only a model"),
        ("--output", "a.flac: stapes does not write audio or video"),
    ],
)
def test_a_pattern_after_a_flag_does_not_cost_the_first_recording(run, stored, flag, cause):
    write("a.flac", "first")
    write("b.flac", "second")
    (line,) = run(f"-m q8_0.gguf {flag} a.flac b.flac", status=2)
    assert cause in line and Path("a.flac").read_text() == "first"


def test_a_model_is_kept_unless_it_was_made_from_the_same_one(run, stored):
    write("m.gguf", "")
    run("convert safetensors m.gguf --quantize f16 --force")
    run("-m safetensors --save m.gguf")
    assert kept() == []
    saved = Path("m.gguf").read_bytes()
    run("-m q8_0.gguf --save m.gguf")
    assert kept() == [saved]


def test_force_replaces_any_conversion_and_keeps_what_a_user_wrote(run, stored):
    for source in ("safetensors", "q8_0.gguf"):
        run(f"convert {source} m.gguf --force")
        run(f"convert {source} m --to safetensors --force")
    assert kept() == kept("m") == []
    write("m.gguf", "mine")
    write("m/generation_config.json", '{"edited": true}')
    run("convert safetensors m.gguf --force")
    run("convert safetensors m --to safetensors --force")
    assert (kept(), kept("m")) == ([b"mine"], [b'{"edited": true}'])


def test_aligning_replaces_only_the_output_for_the_same_script(run, echo):
    echo.align = lambda audio, text, beam_size=5, **_: result_of(f"{text}/{beam_size}")
    write("a.wav", "sound")
    write("script.txt", "first")
    for beam_size in (1, 2):
        run(f"align a.wav script.txt --output a.txt --beam-size {beam_size}")
    assert kept() == []
    write("script.txt", "second")
    run("align a.wav script.txt --output a.txt")
    run("a.wav -o .")
    assert kept() == [b"first/2\n", b"second/5\n"]


def test_the_librarys_writer_keeps_other_files_but_not_the_stages_of_a_growing_one():
    for count in range(4):
        stapes.write(result_of(*["word"] * count), "t.json")
    assert names() == ["t.json"]
    whole = Path("t.json").read_bytes()
    with pytest.warns(stapes.StapesWarning, match="is kept as"):
        stapes.write(result_of("other"), "t.json")
    write("t.json", "mine")
    with pytest.warns(stapes.StapesWarning, match="is kept as"):
        stapes.write(result_of("other"), "t.json")
    assert kept() == [b"mine", whole]


def test_so_do_the_writers_for_openai_whispers_programs():
    from stapes.compat.whisper.utils import get_writer

    def save(recording, text):
        get_writer("txt", ".")(
            {"segments": [{"text": text}]}, write(recording, "sound") if text != "b" else recording
        )

    save("mon/t.wav", "a")
    save("mon/t.wav", "b")
    with pytest.warns(stapes.StapesWarning, match="is kept as"):
        save("tue/t.wav", "c")
    assert kept() == [b"b\n"]


@root
@pytest.mark.parametrize("is_ours", [False, True])
def test_the_mode_the_owner_and_the_group_stay(run, is_ours):
    write("a.wav", "word")
    run("a.wav -o .") if is_ours else write("a.txt", "mine")
    os.chown("a.txt", 1234, 5678)
    Path("a.txt").chmod(0o640)
    run("a.wav -o . --beam-size 2")
    for path in (Path("a.txt"), *Path().glob(f"{KEPT}/*")):
        assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (1234, 5678, 0o640)


@root
def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(run, monkeypatch):
    def refuse(*_):
        raise PermissionError

    write("a.wav", "word")
    os.chown(write("a.txt", "mine"), -1, 5678)
    Path("a.txt").chmod(0o660)
    monkeypatch.setattr(os, "fchown", refuse)
    run("a.wav -o .")
    assert mode("a.txt") == 0o600


def test_an_access_list_stays(run):
    # The owner and the user 1234 may read and write. The mode says 660, but the group may do nothing.
    entries = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    write("a.wav", "word")
    try:
        os.setxattr(write("a.txt", "mine"), "system.posix_acl_access", acl)
    except (AttributeError, OSError):
        pytest.skip("needs Linux's access lists")
    run("a.wav -o .")
    assert os.getxattr("a.txt", "system.posix_acl_access") == acl


@posix
def test_state_is_private_and_a_new_output_follows_the_umask(run, echo):
    write("in/a.wav", "word")
    write("in/b.wav", "one two three four")
    stop_at(echo, "in -o out", "four")
    assert mode("out/a.txt") == 0o644
    for folder in (Path("out/.stapes-resume"), *Path(os.environ["XDG_STATE_HOME"]).glob("stapes/*")):
        assert mode(folder) == 0o700
        assert {mode(file) for file in folder.iterdir()} == {0o600}
    Path("out/.stapes-resume").chmod(0o755)
    stop_at(echo, "in -o out", "four")
    assert mode("out/.stapes-resume") == 0o700


@pytest.mark.parametrize("padding", [0, 1 << 20])
def test_a_recorder_with_no_clock_does_not_get_two_recordings_joined(run, echo, padding):
    def content(words):
        return " " * padding + words + " " * padding

    record("in/a.wav", "old")
    record("in/b.wav", content("a b c d"))
    stop_at(echo, "in -o out", "d")
    record("in/a.wav", "new")
    record("in/b.wav", content("w x y z"))
    run("in -o out")
    assert Path("out/a.txt").read_text() == "new/5\n"
    assert Path("out/b.txt").read_text().split() == ["w/5", "x/5", "y/5", "z/5"]


def test_a_long_glossary_is_not_copied_for_each_file(run):
    write("terms.txt", "".join(f"{number:04}{'x' * 95}\n" for number in range(2000)))
    for number in range(100):
        write(f"in/{number}.wav", "word")
    run("in/0.wav -o out --glossary terms.txt")  # imports
    tracemalloc.start()
    try:
        run("in -o out --glossary terms.txt")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 25 * Path("terms.txt").stat().st_size


def test_a_recording_that_grew_while_a_cluster_had_it_is_done_again(run, stored, monkeypatch):
    class Pool:
        def __init__(self, config, queue, note):
            self.items = queue.take(1)

        def outcomes(self):
            for item in self.items:
                heard = Path("a.wav").read_text()
                write("a.wav", "first second")
                yield item, result_of(heard)

    pool = SimpleNamespace(WorkerConfig=lambda *_: None, WorkerPool=Pool)
    monkeypatch.setitem(sys.modules, "stapes.cluster.pool", pool)
    monkeypatch.setattr("stapes.cluster.driver.connected", lambda *_: nullcontext())
    monkeypatch.setattr("stapes.cluster.driver.node_resources", lambda: [{"CPU": 1}])
    write("a.wav", "first")
    for _ in range(2):
        run("a.wav -m q8_0.gguf -o out --ray local")
    assert Path("out/a.txt").read_text() == "first second\n"
