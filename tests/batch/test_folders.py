"""Folders of recordings, and runs that are taken up again, with a model that only pretends."""

import hashlib
import json
import os
import re
import shutil
from dataclasses import make_dataclass
from pathlib import Path

import pytest

import stapes
from stapes.batch import resume_keys
from stapes.cli import main
from stapes.errors import AudioError
from stapes.results import Progress, Result, Segment, Word
from stapes.util.notices import notify

STATE = Path("out/.stapes-resume")


class Killed(BaseException):
    pass


class FakeStream:
    """A recording is a file that holds its length in seconds. Each window of 30 s gives two segments."""

    def __init__(self, model, audio, progress, start=0, language=None, **_):
        self.language, self._segments = (language or "fr").removeprefix("auto,"), []
        self.language_probability = {None: 0.75, "auto,fr": 0.5}.get(language)
        self.new_from_s = self._first_window = int(start)
        self._run = self._generate(model, audio, progress)

    def skip_windows_before(self, time_s):
        self._first_window = int(time_s // 30) * 30
        self.new_from_s = self._first_window + 30

    def close(self):
        self._run.close()

    def _generate(self, model, audio, progress):
        if not (content := Path(audio).read_text()).isdecimal():
            raise AudioError(f"{audio}: is damaged")
        self._length = int(content)
        for window in range(self._first_window, self._length, 30):
            model.on_window(audio, window)
            progress(Progress(done_s=window + 30, total_s=self._length))
            for at in (window + 1, window + model.second_at):
                word = Word(word=f" À {at}.", start=at, end=at + 2, probability=0.5)
                scores = {"avg_logprob": -1, "no_speech_prob": 0, "compression_ratio": 1, "temperature": 0}
                fields = {"start": at, "end": at + 2, "text": word.word, "tokens": (at,), "words": (word,)}
                self._segments.append(Segment(id=len(self._segments), **fields, **scores))
                yield self._segments[-1]

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._run)

    def result(self):
        list(self)
        fields = {"language": self.language, "language_probability": self.language_probability}
        return Result(segments=tuple(self._segments), duration=self._length, **fields)


class FakeModel:
    engine, placement = "native", "a fake"

    def __init__(self):
        self.calls, self.on_window, self.second_at = [], lambda *_: None, 15

    def stream_many(self, audios, **options):
        for item in audios:
            audio, own = (item.audio, item.options) if isinstance(item, stapes.Clip) else (item, {})
            yield self.stream(audio, **options | own)

    def stream(self, audio, **options):
        self.calls.append((Path(audio).as_posix(), options, stream := FakeStream(self, audio, **options)))
        return stream

    def run(self, line, status=0):
        """The recordings that were transcribed, and from where."""
        self.calls = []
        assert main(line.split()) == status
        return [(audio, stream.new_from_s) for audio, _, stream in self.calls]

    def kill(self, line, *place):
        def die_there(*here):
            if here == place:
                raise Killed

        self.on_window = die_there
        with pytest.raises(Killed):
            main(line.split())
        self.on_window = lambda *_: None


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake = FakeModel()
    monkeypatch.setattr(stapes, "load", lambda *_, **__: fake)
    return fake


def make(names, content="30"):
    for path in map(Path, names.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def tree(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_a_folder_is_mirrored(model, capsys):
    make("in/z.WAV in/a/t.mp3 in/a/t.mp4 in/b/c/t.mp3 in/._z.WAV in/.git/x.wav in/z.srt in/a/cover.jpg")
    done = model.run("in -o out")
    assert [audio for audio, _ in done] == ["in/a/t.mp3", "in/a/t.mp4", "in/b/c/t.mp3", "in/z.WAV"]
    assert tree("out") == ["a/t.mp3.txt", "a/t.mp4.txt", "b/c/t.txt", "z.txt"]
    assert "in: passed over 1 file not named as audio or video" in capsys.readouterr().err


def test_among_several_inputs_a_folder_keeps_its_name(model):
    make("2024.01/t.wav x/calls/t.wav y/calls/t.wav t.wav")
    for again in ("", " out"):
        model.run("2024.01 x/calls y/calls/ t.wav -o out" + again)
        assert tree("out") == ["2024.01/t.txt", "t.txt", "x-calls/t.txt", "y-calls/t.txt"]


def test_transcripts_can_go_beside_their_recordings(model, capsys):
    make("in/a/t.wav")
    for _ in range(2):
        assert len(model.run("in -o in -f all")) == 1
    assert len(tree("in/a")) == 6
    assert [line[:7] for line in capsys.readouterr().err.splitlines()] == ["1 done,"] * 2


@pytest.mark.skipif(os.name != "posix", reason="needs links and FIFOs")
def test_links_are_followed_once(model, capsys):
    make("in/real/t.wav elsewhere/u.wav stranger.wav")
    os.mkfifo("in/pipe.wav")
    links = {"alias": "real", "real/loop": "..", "up": "..", "more": "../elsewhere", "self.wav": "self.wav"}
    for link, target in links.items():
        Path("in", link).symlink_to(target)
    assert model.run("in -o out", status=1) == [("in/more/u.wav", 0), ("in/real/t.wav", 0)]
    assert "error: in/self.wav: " in capsys.readouterr().err


def test_a_folder_without_recordings_is_an_error(model, capsys):
    make("in/notes.txt")
    assert model.run("in -o out", status=1) == []
    assert capsys.readouterr().err == "stapes: error: in: the folder holds no recordings\n"


@pytest.mark.parametrize(
    ("flags", "words"), [("", None), ("-f vtt", True), ("--output t.srt --no-word-timestamps", False)]
)
def test_subtitles_switch_word_times_on(model, flags, words):
    make("a.wav")
    model.run(f"a.wav {flags}")
    assert model.calls[0][1].get("word_timestamps") is words


def test_limits_reach_files_and_standard_output_alike(model, capsys):
    make("a.wav")
    model.run("a.wav -f srt --max_line_width 3 --max_line_count 1")
    model.run("a.wav --output t.srt --max-line-width 3 --max-line-count 1")
    text = capsys.readouterr().out
    assert text == Path("t.srt").read_text(encoding="utf-8")
    assert text.count("-->") == 4


def test_a_killed_run_is_taken_up(model, capsys):
    make("in/a.wav in/c.wav")
    make("in/b.wav", "150")
    model.run("in -o whole -f json,srt")
    line = "in -o out -f json,srt"
    model.kill(line, str(Path("in/b.wav")), 90)
    assert model.run(line + " --threads 1") == [("in/b.wav", 60), ("in/c.wav", 0)]
    assert [options.get("language") for _, options, _ in model.calls] == ["auto,fr", None]
    _, skipping, continuing, _ = capsys.readouterr().err.splitlines()
    assert "a.wav: finished by an earlier run" in skipping
    assert continuing.endswith("b.wav: continuing from 1:00")
    assert tree("out") == tree("whole")
    assert all(Path("out", name).read_bytes() == Path("whole", name).read_bytes() for name in tree("out"))
    assert not STATE.exists()
    assert len(model.run(line)) == 3


def test_a_continued_recording_keeps_its_warnings(model, capsys):
    make("a.wav", "120")

    def warn_then_die(_, window):
        if window == 0:
            notify("a.wav: damaged at 0:01")
        elif window == 90:
            raise Killed

    model.on_window = warn_then_die
    with pytest.raises(Killed):
        main(["a.wav", "-o", "out"])
    assert capsys.readouterr().err == "stapes: warning: a.wav: damaged at 0:01\n"
    model.on_window = lambda *_: None
    assert model.run("a.wav -o out") == [("a.wav", 60)]
    assert capsys.readouterr().err.count("warning: a.wav: damaged at 0:01") == 1


def test_a_torn_line_is_passed_over_now_and_later(model):
    make("a.wav out/other.txt", "240")
    line = "a.wav --output out/a.json"
    model.kill(line, "a.wav", 90)
    (journal,) = STATE.iterdir()
    journal.write_bytes(journal.read_bytes()[:-20])
    model.kill(line, "a.wav", 150)
    assert model.calls[-1][2].new_from_s == 30
    assert model.run(line) == [("a.wav", 120)]
    segments = json.loads(Path("out/a.json").read_bytes())["segments"]
    assert [(s["id"], s["start"] // 15) for s in segments] == [(n, n) for n in range(16)]


@pytest.mark.parametrize("change", ["input", "--beam-size 2", "-m base", "--precision f32"])
def test_a_change_starts_afresh(model, change):
    make("a.wav", "120")
    model.kill("a.wav -o out", "a.wav", 90)
    if change == "input":
        os.utime("a.wav", (1, 1))
    assert model.run("a.wav -o out " + change * change.startswith("-")) == [("a.wav", 0)]
    assert not STATE.exists()


def test_an_upgrade_with_a_new_option_takes_a_run_up(model, monkeypatch):
    make("a.wav", "120")
    model.kill("a.wav -o out --beam-size 2", "a.wav", 90)
    monkeypatch.setattr(stapes, "__version__", "9.0.0")
    later = make_dataclass("Options", [("novelty", int, 1)], bases=(stapes.Options,), frozen=True)
    monkeypatch.setattr(resume_keys, "Options", later)
    assert model.run("a.wav -o out --beam-size 2") == [("a.wav", 60)]


@pytest.mark.parametrize("second_at", [20, 29], ids=["other times", "a segment across the pause"])
def test_if_a_replay_differs_the_rest_is_transcribed_by_itself(model, second_at):
    make("a.wav", "120")
    model.kill("a.wav -o out -f json", "a.wav", 90)
    model.second_at = second_at
    model.run("a.wav -o out -f json")
    assert [options.get("start") for _, options, _ in model.calls] == [None, 60]
    starts = [one["start"] for one in json.loads(Path("out/a.json").read_bytes())["segments"]]
    assert starts == [1, 15, 31, 45, 61, 60 + second_at, 91, 90 + second_at]


def test_a_default_that_is_spelled_out_is_no_change(model):
    make("a.wav", "120")
    model.kill("a.wav -o out -f srt", "a.wav", 90)
    defaults = "--beam-size 5 --temperature 0,.2,.4,.6,.8,1 --language auto --device auto --max-cue-pause 1"
    assert model.run(f"a.wav -o out -f srt {defaults}") == [("a.wav", 60)]


@pytest.mark.parametrize("flags", ["", "--beam-size 2"])
def test_the_state_of_a_later_format_is_refused_and_left(model, capsys, flags):
    make("a.wav", "120")
    model.kill("a.wav -o out", "a.wav", 90)
    (journal,) = STATE.iterdir()
    journal.write_text(later := journal.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert model.run(f"a.wav -o out {flags}", status=1) == []
    (message,) = capsys.readouterr().err.splitlines()
    assert journal.name in message and "format version 2" in message and "upgrade stapes" in message
    assert journal.read_text() == later


def test_a_rerun_does_only_what_failed_or_has_gone(model):
    make("a.wav b.wav c.wav")
    make("b.wav", "junk")
    assert len(model.run("*.wav -o out", status=1)) == 3
    assert model.run("*.wav -o out", status=1) == [("b.wav", 0)]
    make("b.wav")
    Path("out/c.txt").unlink()
    assert model.run("*.wav -o out") == [("b.wav", 0), ("c.wav", 0)]
    assert tree("out") == ["a.txt", "b.txt", "c.txt"]


@pytest.mark.parametrize("other", ["a.wav -o out", "a.wav -o out --beam-size 2", "b.wav -o out"])
def test_two_runs_at_once_do_not_corrupt_each_other(model, other):
    make("a.wav b.wav", "180")
    model.run("a.wav -o whole")

    def interleave(_, window):
        if window == 60:
            model.kill(other, other.split()[0], 120)
            model.on_window = interleave
        elif window == 150:
            raise Killed

    model.on_window = interleave
    with pytest.raises(Killed):
        main(["a.wav", "-o", "out"])
    model.on_window = lambda *_: None
    assert model.run("a.wav -o out") == [("a.wav", 120)]
    assert Path("out/a.txt").read_bytes() == Path("whole/a.txt").read_bytes()
    assert STATE.exists() == other.startswith("b")


def test_a_short_clip_writes_no_state_and_a_long_one_survives_without(model, capsys):
    make(f"{STATE} a.wav")
    make("b.wav", "120")
    model.run("a.wav -o out")
    assert capsys.readouterr().err == ""
    model.run("b.wav -o out")
    assert capsys.readouterr().err.count("cannot be resumed") == 1
    assert "105" in Path("out/b.txt").read_text(encoding="utf-8")


EXPORTS = pytest.mark.parametrize("weights", ["weights.data", "model.tflite"], ids=["ONNX", "LiteRT"])


def make_export(stored, weights):
    """Return the weights of an exported model's folder, `export`. Nothing reads them."""
    path = (stored / "onnx").rename("export") / "weights.data"
    return path.rename(path.with_name(weights))


@EXPORTS
def test_the_weights_of_an_export_are_not_overwritten(model, stored, weights, capsys):
    make("a.wav")
    model.run(f"a.wav -m export --output {make_export(stored, weights)}", status=2)
    assert "would overwrite the model" in capsys.readouterr().err


@EXPORTS
@pytest.mark.parametrize("changed", [False, True])
def test_new_weights_in_an_export_start_afresh(model, stored, weights, changed):
    make("a.wav", "120")
    path = make_export(stored, weights)
    model.kill("a.wav -m export -o out", "a.wav", 90)
    if changed:
        os.utime(path, (1, 1))
    assert model.run("a.wav -m export -o out") == [("a.wav", 0 if changed else 60)]


@pytest.mark.parametrize(
    ("flags", "keyed"),
    [
        ("-m onnx", "onnx/*config.json onnx/tokenizer.json"),
        ("-m litert", "litert/*config.json litert/tokenizer.json"),
        ("-m q8_0.gguf", "q8_0.gguf"),
        ("-m single", ""),
    ],
)
def test_the_key_that_0_1_0_gave_a_model_still_resumes(model, stored, flags, keyed):
    shutil.copytree("onnx", "litert")
    Path("litert/weights.data").rename("litert/model.tflite")
    Path("single").mkdir()
    shutil.copy("q8_0.gguf", "single")
    make("a.wav", "120")
    model.kill(f"a.wav {flags} -o out", "a.wav", 90)

    def stamps(names):
        paths = sorted(path for name in names.split() for path in Path().glob(name))
        return [[str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns] for path in paths]

    key = json.dumps(stamps("a.wav")) + json.dumps([[stamps(keyed) or flags.split()[1]], {}])
    (journal,) = STATE.iterdir()
    digest = hashlib.sha256(key.encode()).hexdigest()[:32]
    journal.write_text(re.sub(r'"key": "\w+"', f'"key": "{digest}"', journal.read_text()))
    assert model.run(f"a.wav {flags} -o out") == [("a.wav", 60)]
