"""`--skip-existing`, `--output-name`, the bar's totals and the summary."""

import json
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest

import stapes
from stapes.batch.jobs import BatchJob
from stapes.batch.totals import RunTotals
from stapes.cli import main
from stapes.errors import AudioError
from stapes.options import Options
from stapes.results import Progress
from tests.support.command_lines import documented
from tests.support.folders import names, result_of, write
from tests.support.media import encode, sweep, wav_bytes

RUN = "films -o films -f srt --output-name {name}.{language} --skip-existing"


class Polyglot:
    """A recording is a file that holds the code of its language, "silence" or "damage"."""

    engine, placement = "native", "a fake"

    def __init__(self):
        self.loads, self.sureness, self.transcribed, self.detected = 0, 0.99, [], []

    def load(self, *_, **__):
        self.loads += 1
        return self

    def detect_language(self, audio, **_):
        self.detected.append(Path(audio).stem)
        return {Path(audio).read_text(): self.sureness}

    def stream_many(self, audios, task="transcribe", language=None, **_):
        for audio in audios:
            self.transcribed.append(Path(audio).stem)
            yield _Stream(audio, task, language)

    def run(self, line=RUN, status=0):
        """The recordings that were transcribed."""
        self.loads, self.transcribed, self.detected = 0, [], []
        assert main(line.split()) == status
        return self.transcribed


class _Stream:
    def __init__(self, audio, task, language):
        self._audio, self._task, self._language = audio, task, language

    def __next__(self):
        raise StopIteration

    def result(self):
        if (spoken := Path(self._audio).read_text()) == "damage":
            raise AudioError(f"{self._audio}: is damaged")
        if spoken == "silence":
            return replace(result_of(), language=self._language, task=self._task)
        return replace(result_of("Hello."), language=spoken, task=self._task)


@pytest.fixture
def fake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stapes, "load", (model := Polyglot()).load)
    return model


def films(**spoken):
    for name, language in spoken.items():
        write(f"films/{name}.mkv", language)


def subtitles(folder="films"):
    return [name for name in names(folder) if not name.endswith(".mkv")]


def test_the_manuals_library_is_subtitled_in_place_and_then_only_the_new_film(
    tmp_path, monkeypatch, capsys, samples
):
    monkeypatch.chdir(tmp_path)
    command = [*documented("media-library.md", "--skip-existing"), "-m", "tiny", "--threads", "1"]
    Path("films/Heat (1995)").mkdir(parents=True)
    film = encode(Path("films/Heat (1995)/Heat (1995).mkv"), samples, codec="flac", video_s=6)
    assert main(command) == 0
    first = film.with_suffix(".en.srt")
    written = first.stat()
    assert "smallest bone" in first.read_text()

    shutil.copy(film, "films/Mr. Smith.mkv")
    capsys.readouterr()
    assert main(command) == 0
    assert "\n1 done, 1 skipped, 0 failed, 0 with no speech; 0:0" in capsys.readouterr().err
    assert Path("films/Mr. Smith.en.srt").read_text() == first.read_text()
    assert (first.stat().st_ino, first.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    assert names("films") == ["Heat (1995)", "Mr. Smith.en.srt", "Mr. Smith.mkv"]


def test_each_name_has_its_own_language_and_a_second_run_loads_no_model(fake):
    films(a="en", b="jw", c="silence", **{"{language}": "fr", "a.de": "it"})
    assert len(fake.run()) == 5
    assert subtitles() == ["a.de.it.srt", "a.en.srt", "b.jv.srt", "c.und.srt", "{language}.fr.srt"]
    assert (fake.run(), fake.loads) == ([], 0)


def test_a_translation_does_not_pass_for_the_transcript_nor_the_other_way(fake):
    films(a="fr")
    assert fake.run(f"{RUN} --task translate") == ["a"]
    assert fake.run() == ["a"]
    films(b="de")
    assert fake.run() == fake.run(f"{RUN} --task translate") == ["b"]
    assert subtitles() == ["a.en.srt", "a.fr.srt", "b.de.srt", "b.en.srt"]


@pytest.mark.parametrize("spelling", ["en", "eng", "English", "en-US"])
def test_of_others_subtitles_only_those_in_the_spoken_language_count(fake, spelling):
    films(a="en", b="en", c="en")
    for name in (f"a.{spelling}.srt", "b.de.srt", "c.en.forced.srt"):
        write(f"films/{name}", "mine")
    assert (fake.run(), fake.detected) == (["b", "c"], ["a", "b"])
    assert subtitles() == [f"a.{spelling}.srt", "b.de.srt", "b.en.srt", "c.en.forced.srt", "c.en.srt"]
    assert (fake.run(), fake.loads) == ([], 0)


def test_where_detection_is_unsure_an_edited_file_costs_one_transcription_and_stays(fake, capsys):
    films(a="en")
    edited, fake.sureness = write("films/a.eng.srt", "mine"), 0.5
    assert fake.run() == ["a"]
    assert "0 done, 1 skipped" in capsys.readouterr().err
    assert (subtitles(), edited.read_text(), fake.run()) == (["a.eng.srt"], "mine", [])


def test_a_given_language_or_the_tracks_tag_settles_it_with_no_model(fake):
    write("films/a.ger.srt", "mine")
    tags = [{"language": "eng"}, {"language": "deu"}]
    encode(Path("films/a.mkv"), sweep(1), codec="flac", more_tracks=[sweep(1)], default=0, tags=tags)
    for flags in ("--track ger", "--language german"):
        assert (fake.run(f"{RUN} {flags}"), fake.loads) == ([], 0)


def test_only_the_missing_formats_are_written(fake):
    films(a="en", b="en")
    for name in ("a.srt", "b.srt", "b.txt"):
        write(f"out/{name}", "mine").chmod(0o444)
    assert fake.run("films -o out -f srt,txt --skip-existing") == ["a"]
    assert [Path("out", name).read_text() for name in names("out")] == ["mine", "Hello.\n", "mine", "mine"]
    assert fake.run("films/a.mkv --output out/a.txt --skip-existing") == []


def test_a_failed_run_resumes_under_names_with_languages(fake):
    films(a="fr", b="damage")
    line = "films -o films -f srt --output-name Subs/{name}.{language}"
    assert fake.run(line, status=1) == ["a", "b"]
    assert fake.run(line, status=1) == ["b"]
    films(b="en")
    assert fake.run(f"{line} --skip-existing") == ["b"]
    assert (subtitles(), names("films/Subs")) == (["Subs"], ["a.fr.srt", "b.en.srt"])


def test_the_summary_counts_and_names(fake, capsys):
    films(a="en")
    fake.run()
    films(b="en", c="damage", d="silence", e="")
    fake.run(status=1)
    summary, *listed = capsys.readouterr().err.replace("\\", "/").splitlines()[-4:]
    assert summary.startswith("1 done, 1 skipped, 2 failed, 1 with no speech; 0:30 of audio in ")
    assert listed == ["  failed: films/e.mkv", "  failed: films/c.mkv", "  no speech: films/d.mkv"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o out --output-name {name}.{lang}", "not {lang}"),
        ("-o out --output-name {name", "not {"),
        ("-o out --output-name {language}", "needs {name}"),
        ("-o out --output-name {name}.{language}.srt", "must not have the extension"),
        ("-o out --output-name ../{name}", "inside --output-dir"),
        ("-o out --output-name /{name}", "inside --output-dir"),
        ("-o out --output-name {language}/{name}", "only in the file's own name"),
        ("-o out --output-name {name}{language}", "set off by a dot"),
        ("--output-name {name}", "needs a folder"),
        ("--skip-existing", "needs files to look for"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_any_work(fake, capsys, flags, cause):
    films(a="en")
    assert (fake.run(f"films {flags}", status=2), names()) == ([], ["films"])
    assert cause in capsys.readouterr().err


def test_the_totals_cover_the_whole_run_and_leave_out_what_is_not_done(tmp_path):
    lengths = {"a": 3, "b": 5, "c": 9}
    jobs = [BatchJob(str(write(tmp_path / name, wav_bytes(sweep(s)))), {}) for name, s in lengths.items()]
    totals = RunTotals(jobs, Options(start=1))
    assert totals.progress == Progress(done_s=0, total_s=None)
    totals.advance(jobs[0], Progress(done_s=2, total_s=3), 1)
    assert totals.progress == Progress(done_s=1, total_s=6)  # the others are taken to be like it
    totals.measure(threading.Event())
    totals.advance(jobs[0], Progress(done_s=3, total_s=3), 1)
    totals.end(jobs[0])
    assert (totals.ended, totals.progress) == (1, Progress(done_s=2, total_s=14))
    totals.end(jobs[1])
    assert (totals.ended, totals.progress) == (2, Progress(done_s=2, total_s=10))


def test_inspect_sums_a_folder_and_goes_on_after_a_bad_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write("films/2024/a.wav", wav_bytes(sweep(61)))
    encode(Path("films/b.mkv"), sweep(2), codec="flac", tags=[{"language": "fra"}])
    write("films/c.mp3", "not a recording\n")
    assert main(["inspect", "films"]) == 1
    out, err = capsys.readouterr()
    assert [line.split() for line in out.splitlines()[:2]] == [
        ["1:01", "-", str(Path("films/2024/a.wav"))],
        ["0:02", "fra", str(Path("films/b.mkv"))],
    ]
    assert out.endswith("films: 2 recordings, 1:03 (0.0 hours); 1 cannot be read\n") and "c.mp3" in err
    main(["inspect", "films", "--json"])
    *files, whole = map(json.loads, capsys.readouterr().out.splitlines())
    assert [one["kind"] for one in files] == ["media", "media"]
    assert (whole["kind"], whole["recordings"], whole["duration"], whole["failed"]) == ("folder", 2, 63, 1)
