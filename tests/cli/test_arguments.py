"""The command up to the point where it would load a model."""

import itertools
import os
from pathlib import Path

import pytest

import stapes
from stapes.batch import inputs
from stapes.batch.naming import distinct_stems
from stapes.batch.plan import make_plan
from stapes.cli import main
from stapes.cli.request import read_request
from stapes.options import DEFAULT_MODEL


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with some recordings, in which loading a model fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stapes, "load", lambda *_, **__: pytest.fail("the model was loaded"))
    for name in ("a.wav", "b.wav", "notes.txt", "model.gguf", "config.json"):
        Path(name).write_text("data")
    return tmp_path


def read(line):
    return read_request(line.split())


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"stapes {stapes.__version__}\n"


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--beam-size 2 --exact --no-timestamps", {"beam_size": 2, "exact": True, "timestamps": False}),
        ("--beam_size=3 --initial_prompt my_name", {"beam_size": 3, "prompt": "my_name"}),
        ("--condition_on_previous_text False", {"condition_on_previous_text": False}),
        ("--condition_on_previous_text True", {"condition_on_previous_text": True}),
        ("--exact=1 --timestamps=0", {"exact": True, "timestamps": False}),
        ("--condition_on_previous_text", {"condition_on_previous_text": True}),
        ("--start 1:02.5 --end 1:00:00", {"start": 62.5, "end": 3600}),
        ("--start 7.5 --end 90:00", {"start": 7.5, "end": 5400}),
        ("--no-speech-threshold none --prompt none", {"no_speech_threshold": None, "prompt": "none"}),
        ("--logprob_threshold -1e-1", {"logprob_threshold": -0.1}),
        ("--temperature 0,0.5 --suppress-tokens -1,7", {"temperature": (0, 0.5), "suppress_tokens": (-1, 7)}),
        ("--suppress_tokens=", {"suppress_tokens": ()}),
        ("--dialogue --speakers a,b --speakers c", {"dialogue": True, "speakers": ["a", "b", "c"]}),
    ],
)
def test_options_between_files(flags, options):
    request = read(f"a.wav {flags} b.wav")
    assert request.options == options
    assert request.inputs == ["a.wav", "b.wav"]


def test_openai_whispers_spellings():
    request = read("--verbose True a.wav -f all -o out")
    assert (request.verbose, request.inputs, request.output_dir) == (True, ["a.wav"], Path("out"))
    assert request.formats == ("txt", "srt", "vtt", "tsv", "json")
    request = read("--verbose False a.wav --output_format srt --output_dir out")
    assert (request.verbose, request.formats, request.output_dir) == (False, ("srt",), Path("out"))


def test_two_dashes_end_the_flags():
    assert read("- --verbose -- --odd_name.wav True").inputs == ["-", "--odd_name.wav", "True"]


@pytest.mark.parametrize(
    ("line", "model", "language"),
    [
        ("a.wav", DEFAULT_MODEL, None),
        ("--audio a.wav", Path(), "auto,en"),
        ("--save m.bin", Path(), "auto,en"),
        ("--model-path dir --audio a.wav --language french", Path("dir"), "french"),
        ("--model-path dir --load m.bin --audio a.wav", Path("m.bin"), "auto,en"),
        ("--model tiny --audio a.wav", "tiny", None),
    ],
)
def test_qora_flags_bring_qoras_defaults(line, model, language):
    request = read(line)
    assert (request.model, request.options.get("language")) == (model, language)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "no recording"),
        ("transcribe", 2, "no recording"),
        ("doctr", 2, "did you mean stapes doctor?"),
        ("--model tiny serve", 2, "did you mean stapes serve?"),
        ("help", 2, "did you mean stapes --help?"),
        ("doctor now", 2, "takes only flags, not 'now'"),
        ("align a.wav notes.txt --dialogue", 2, "unknown option --dialogue"),
        ("completion tcsh", 2, "bash, zsh, fish"),
        ("a.wav --langauge en", 2, "did you mean --language?"),
        ("a.wav --batch_size 16", 2, "--batch_size; leave it out"),
        ("a.wav --compute_type=float16", 2, "--compute_type; use --precision"),
        ("a.wav --hotwords kubectl", 2, "--glossary"),
        ("a.wav --language frensh", 2, "french"),
        ("a.wav --beam-size 0", 2, "beam_size"),
        ("a.wav --beam-size many", 2, "a whole number"),
        ("a.wav --threads 0", 2, "threads"),
        ("a.wav --start 1:75", 2, "mm:ss"),
        ("a.wav --prompt --verbose", 2, "--prompt"),
        ("a.wav --exact=maybe", 2, "True or False"),
        ("a.wav --format odt", 2, "odt"),
        ("a.wav --format docx", 2, "docx is not text, and needs a file"),
        ("a.wav --output a.mkv", 2, "does not write audio or video"),
        ("a.wav --output a.PDF", 2, "does not write PDF"),
        ("a.wav --output a.tar.gz --format txt", 2, "does not write archives"),
        ("a.wav --output a.docx --format txt", 2, "Word could not open txt"),
        ("a.wav --title Minutes", 2, "--title shapes only documents"),
        ("a.wav --format md --highlight-words", 2, "--highlight-words shapes only subtitles"),
        ("a.wav --format srt,vtt", 2, "--output-dir"),
        ("a.wav b.wav --format srt", 2, "--output-dir"),
        ("a.wav b.wav --output t.txt", 2, "--output-dir"),
        ("a.wav -o t.srt", 2, "--output t.srt"),
        ("a.wav --output t.txt --output-dir out", 2, "not both"),
        ("a.wav --model tiny --load model.gguf", 2, "not both"),
        ("a.wav --output=", 2, "empty"),
        ("a.wav --output out/", 2, "folder"),
        ("- -", 2, "only once"),
        ("a.wav --output ./a.wav", 2, "overwrite the recording a.wav"),
        ("notes.txt --output-dir .", 2, "overwrite the recording notes.txt"),
        ("a.wav --model model.gguf --output model.gguf", 2, "overwrite the model"),
        ("--audio a.wav --output config.json", 2, "overwrite the model"),
        ("--load model.gguf --save model.gguf", 2, "overwrite the model"),
        ("--audio a.wav --save a.wav", 2, "overwrite the recording"),
        ("--audio a.wav --save x --output x", 2, "overwrite the saved model"),
        ("--save -", 2, "regular file"),
        ("gone.wav --output-dir out", 1, "gone.wav: "),
        ("*.mp4", 1, "*.mp4: no file matches"),
        (". -f srt", 2, "--output-dir"),
        ("a.wav --max-line-width 30", 2, "only subtitles"),
        ("a.wav -f srt --max_line_count 0", 2, "max_line_count"),
        ("--save gone/m.gguf", 1, "m.gguf: cannot write"),
        ("a.wav --output gone/t.txt", 1, "t.txt: cannot write"),
        ("a.wav --output .", 1, "it is a folder"),
        ("a.wav --output-dir b.wav", 1, "not a folder"),
        ("a.wav --output-dir b.wav/out", 1, "cannot write"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(line, status, message, folder, capsys):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(line.split()) == status
    out, err = capsys.readouterr()
    assert out == ""
    assert len(err.splitlines()) == 1
    assert message.lower() in err.lower()
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_does_not_hide_an_input(link, capsys):
    link("a.wav", "t.txt")
    assert main(["a.wav", "--output", "t.txt"]) == 2
    assert "overwrite the recording" in capsys.readouterr().err


def test_running_out_of_memory_gets_one_line(monkeypatch, capsys):
    monkeypatch.setattr(stapes, "load", lambda *_, **__: bytearray(1 << 60))
    assert main(["a.wav"]) == 1
    assert capsys.readouterr().err.startswith("stapes: error: out of memory")


@pytest.mark.parametrize(
    ("flags", "format"),
    [
        ("--output t.VTT", "vtt"),
        ("--output t.out", "txt"),
        ("--output t", "txt"),
        ("--output t.txt -f srt", "srt"),
    ],
)
def test_the_output_implies_its_format(flags, format):
    (job,) = make_plan(read(f"a.wav {flags}")).jobs
    assert list(job.files) == [format]


def test_patterns_are_expanded_unless_a_file_has_that_name():
    assert inputs.expand(["*.wav", "[ab].wav"]) == ["a.wav", "b.wav", "a.wav", "b.wav"]
    Path("[ab].wav").touch()
    assert inputs.expand(["[ab].wav"]) == ["[ab].wav"]


@pytest.mark.parametrize(
    "stems",
    [
        {"x/a.wav": "a", "b.1.wav": "b.1", "-": "stdin"},
        {"talk.mp4": "talk.mp4", "talk.wav": "talk.wav", "other.wav": "other"},
        {"mon/talk.wav": "mon-talk", "tue/Talk.wav": "tue-Talk"},
        {"x/Talk.wav": "Talk-1", "x/talk.wav": "talk-2"},
        {"x/caf\u00e9.wav": "caf\u00e9-2", "x/cafe\u0301.wav": "cafe\u0301-1"},
        {"x/a.wav": "x-a", "x/a.mp3": "a.mp3", "a.wav.flac": "a.wav"},
        {"x/A.wav": "A-2", "x/a.wav": "a-3", "a-1.wav": "a-1"},
    ],
)
def test_inputs_with_one_stem_get_their_own_names_in_any_order(stems):
    for names in itertools.permutations(stems):
        assert distinct_stems(names) == [stems[name] for name in names]
