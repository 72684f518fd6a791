"""`stapes eval`, from the command line to the report."""

import base64
import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import stapes
from stapes.audio import read_audio
from stapes.cli import main
from stapes.cli.commands.eval import _compared_models
from stapes.datasets.loading import read_rows
from stapes.datasets.rows import Row
from stapes.evaluate import inference
from stapes.evaluate.evaluation import ModelRun, score_runs
from stapes.evaluate.inference import RowHypothesis, transcribe_rows
from stapes.evaluate.summary import summarise, tables
from stapes.evaluate.training_record import make_record
from tests.support.folders import kept, write
from tests.support.media import encode, wav_bytes
from tests.support.sample_text import SAMPLE_WORDS

RIGHT = " ".join(SAMPLE_WORDS)
ONE_WRONG = RIGHT.replace("bone", "stone")
HOSTILE = "<script>alert(1)</script>\x1b[2J"


@pytest.fixture
def manifest(tmp_path, sample):
    def write(*rows):
        path = tmp_path / "rows.jsonl"
        usual = {"audio": str(sample), "text": RIGHT, "language": "en"}
        path.write_text("".join(json.dumps(usual | row) + "\n" for row in rows))
        return path

    return write


@pytest.fixture
def run(capsys):
    def run(data, *flags, status=0):
        models = () if "-m" in flags else ("-m", "tiny")
        assert main(["eval", "--data", str(data), "--beam-size", "1", *models, *map(str, flags)]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in flags and out else out, err

    return run


def test_figures_by_split_and_speaker(manifest, run, tmp_path):
    (tmp_path / "quiet.wav").write_bytes(wav_bytes(np.zeros(16000)))
    data = manifest(
        {"split": "test", "speaker": "ann"},
        {"split": "Test", "speaker": "bob", "text": ONE_WRONG, "language": None},
        {"split": "test", "speaker": "nobody", "audio": "quiet.wav", "text": ""},
        {"split": "train", "audio": "gone.wav"},
    )
    figures, _ = run(data, "--split", "test", "--json")
    assert (figures["format_version"], figures["rows"], figures["wer_interval"]) == (1, 3, None)
    assert figures["wer"] == pytest.approx(100 / (2 * len(SAMPLE_WORDS)))
    assert figures["cer"] == pytest.approx(100 * 2 / len(RIGHT + ONE_WRONG))
    by_speaker = {name: one["wer"] for name, one in figures["speakers"].items()}
    assert by_speaker == {"ann": 0, "bob": pytest.approx(2 * figures["wer"]), "nobody": None}
    assert figures["languages"]["en"]["rows"] == 3
    assert figures["real_time_factor"] > 0
    assert "line 4" in run(data, status=2)[1]
    assert "0 words invented" in run(data, "--skip-bad-rows")[0]


def test_models_are_compared_in_pairs(sample):
    rows = [Row(origin="", audio=sample, text="a b c d", duration_s=2) for _ in range(12)]

    def run_of(name, texts):
        return ModelRun(
            name, "native", 6.0, {at: RowHypothesis(((0, 2, text),), "it") for at, text in enumerate(texts)}
        )

    # The rows differ far more than the models do, which only pairing cancels.
    runs = [run_of("old", ["a b c", ""] * 6), run_of("new", ["a b c d", "a"] * 6)]
    runs.append(run_of("same", ["a b c d", *["", "a b c"] * 5, ""]))
    figures = summarise(score_runs(rows, runs, translated=False))
    old, new, _ = figures["models"]
    assert (old["wer"], new["wer"], old["real_time_factor"]) == (62.5, 37.5, 0.25)
    assert new["wer_interval"][1] > old["wer_interval"][0]
    assert figures["comparisons"][0]["wer_interval"] == (-25, -25)
    assert [row[-1] for row in tables(figures)[1].rows[1:]] == ["better", "no clear difference", "worse"]


def test_adapters_go_with_their_models():
    flags = [("adapter", "a"), ("model", "tiny"), ("model", "base"), ("model", "base")]
    flags += [("adapter", "b"), ("adapter", "c")]
    assert _compared_models(flags) == [("tiny", "a"), ("base", None), ("base", "b"), ("base", "c")]


def test_training_rows_are_never_scored_unawares(manifest, run, model, tmp_path, samples):
    (tmp_path / "new.wav").write_bytes(wav_bytes(np.pad(samples, (16000, 0))))
    (tuned := tmp_path / "tuned").mkdir()
    model.save(tuned / "model.gguf")
    data = manifest({"text": ONE_WRONG, "split": "train"}, {"audio": "new.wav"})
    (tuned / "training_rows.json").write_text(make_record(read_rows(data)[:1], []).text())
    figures, err = run(data, "-m", "tiny", "-m", tuned / "model.gguf", "--json")
    assert [(one["rows"], one["wer"]) for one in figures["models"]] == [(1, 0), (1, 0)]
    assert "1 of the 2 rows were used for training, and are left out" in err
    for flags in (["--keep-trained"], ["--split", "train"]):
        figures, err = run(data, "-m", tuned / "model.gguf", "--json", *flags)
        assert figures["training_rows"] == {"left_out": 0, "scored": 1, "held_out": 0}
        assert "used for training, and flatter" in err


def test_the_test_split_of_a_plain_folder_is_what_tuning_held_out(run, stored):
    flags = ["-m", stored / "safetensors", "--temperature", "0", "--threads", "1", "--split", "test"]
    assert "no row names a split" in run(stored / "recordings", *flags, status=2)[1]
    figures, err = run(stored / "recordings", *flags, "--adapter", stored / "adapter", "--json")
    assert (figures["rows"], figures["training_rows"]) == (1, {"left_out": 0, "scored": 0, "held_out": 1})
    assert "the 1 of 5 that tuning held out are taken" in err


def test_a_row_that_fails_loses_nothing_else(manifest, run, tmp_path, samples, monkeypatch):
    for name in ("whole.wav", "part.wav"):
        (tmp_path / name).write_bytes(wav_bytes(samples))
    data = manifest({"audio": "whole.wav"}, {"audio": "part.wav", "offset": 1}, {"language": "yue"}, {})
    load = stapes.load

    def load_after_damage(*arguments, **options):
        for path in tmp_path.glob("*.wav"):
            path.write_bytes(b"")
        return load(*arguments, **options)

    monkeypatch.setattr(stapes, "load", load_after_damage)
    figures, err = run(data, "--json", status=1)
    assert (figures["rows"], figures["wer"]) == (1, 0)
    assert [one["cause"].split()[-1] for one in figures["failed"]] == ["empty", "empty", "Cantonese"]
    assert re.findall(r"line (\d)", err) == ["1", "2", "3"]


@pytest.mark.parametrize("longest_array_s", [300, 1])
def test_parts_of_a_recording_are_timed_from_their_own_start(
    manifest, model, tmp_path, samples, monkeypatch, longest_array_s
):
    monkeypatch.setattr(inference, "_LONGEST_ARRAY_S", longest_array_s)
    encode(tmp_path / "talk.mp3", np.concatenate([np.zeros(20 * 16000), samples]), codec="mp3")
    rows = read_rows(manifest({"audio": "talk.mp3", "offset": 19}, {"audio": "talk.mp3", "end": 9}))
    hypotheses = dict(transcribe_rows(model, rows, None, beam_size=1))
    assert ("smallest bone" in hypotheses[0].text, hypotheses[1].text) == (True, "")
    assert hypotheses[0].phrases[0][0] < 2


def test_rows_of_several_languages_share_one_call_and_one_measure_of_progress(
    manifest, model, samples, monkeypatch
):
    monkeypatch.setattr(inference, "_LONGEST_ARRAY_S", 1)
    rows = read_rows(manifest({"language": "de"}, {"language": None, "offset": 1}, {}))
    calls, seen, stream_many = [], [], model.stream_many
    monkeypatch.setattr(model, "stream_many", lambda *a, **k: calls.append(a) or stream_many(*a, **k))
    found = dict(transcribe_rows(model, rows, seen.append, language="fr", beam_size=1, temperature=0))
    assert (len(calls), [found[at].language for at in range(3)]) == (1, ["de", "fr", "en"])
    assert [seen[-1].done_s, seen[-1].total_s] == pytest.approx([3 * len(samples) / 16000 - 1] * 2)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append((self.tags[-1] if self.tags else None, text))


def test_the_report_marks_differences_plays_them_and_keeps_text_as_text(manifest, run, tmp_path, samples):
    data = manifest({"speaker": "ann"}, {"text": ONE_WRONG + " <img src=x>", "speaker": HOSTILE})
    out, _ = run(data, "--report", tmp_path / "report.html")
    assert "\x1b" not in out
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "img", "link"} & set(page.tags)
    assert {("del", "stone"), ("ins", "bone"), ("dd", ONE_WRONG + " <img src=x>")} <= set(page.texts)
    (source,) = page.sources
    assert np.array_equal(
        read_audio(base64.b64decode(source.removeprefix("data:audio/flac;base64,"))), samples
    )


def test_a_report_replaces_only_an_unedited_one_on_the_same_data(manifest, run, tmp_path):
    page = write(tmp_path / "index.html", "my own page")
    for text in (RIGHT, ONE_WRONG):
        run(manifest({"text": text}), "--report", page)
    assert kept(tmp_path) == [b"my own page"] and b"stone" in page.read_bytes()


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--report", "rows.jsonl"], 2, "ends in .html"),
        (["--report", "no/such/report.html"], 1, "folder does not exist"),
        (["--split", "test"], 2, "no row names a split"),
        (["--language", "french"], 2, "language other than fr"),
        (["--dialogue"], 2, "unknown option"),
        (["-m", "tiny", "-m", "./absent"], 1, "absent"),
    ],
)
def test_mistakes_show_before_any_model_is_loaded(manifest, run, monkeypatch, flags, status, cause):
    monkeypatch.setattr(stapes, "load", None)
    out, err = run(manifest({}), *flags, status=status)
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


@pytest.mark.parametrize(("absent", "status"), [("torch", 0), ("unicode_rbnf", 2)])
def test_it_needs_its_own_extra_and_no_pytorch(manifest, absent, status):
    program = f"import sys; sys.modules[{absent!r}] = None; from stapes.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "eval", "-m", "tiny", "--data", manifest({})]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status
    assert "of the extra eval" in done.stderr if status else "0.00%" in done.stdout


def test_spoken_words_in_round_brackets_count_and_are_pointed_out(manifest, run):
    text = " ".join([SAMPLE_WORDS[0], f"({' '.join(SAMPLE_WORDS[1:])})", "(coughs)"])
    document, err = run(manifest({"text": text}), "--json")
    assert (document["words"], document["wrong_words"]) == (len(SAMPLE_WORDS), 0)
    assert "words in round brackets count as spoken: 1," in err
