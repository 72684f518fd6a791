"""Defaults from the environment and the TOML file."""

import re
from pathlib import Path

import pytest

import stapes
from stapes.cli import main
from stapes.cli.commands import find_command, parser_of
from stapes.cli.commands.doctor import _settings_lines
from stapes.cli.request import read_request
from stapes.cli.settings import config_file
from stapes.cli.settings.report import settings_report
from tests.support.folders import Echo, write

MANUAL = Path(__file__).parents[2] / "docs" / "settings.md"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STAPES_CONFIG", str(write(tmp_path / "conf" / "config.toml", "")))
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(stapes, "load", lambda *_, **__: Echo())
    write("a.wav", "hello")
    write("names.txt", "kubectl")


def configure(content):
    write("conf/config.toml", content)


@pytest.fixture
def words(monkeypatch):
    """A function from a command line to the words that its command gets."""

    def given_to_command(line):
        seen = []
        with monkeypatch.context() as patch:
            patch.setattr(find_command(line.split())[0], "main", lambda argv: seen.extend(argv) or 0)
            assert main(line.split()) == 0
        return seen

    return given_to_command


@pytest.fixture
def values(words):
    return lambda line: parser_of(line.split()[0]).parse(words(line))[0]


def test_the_manuals_file_serves_each_command(words, values):
    configure(re.search(r"```toml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1])
    request = read_request(words("a.wav -f srt"))
    assert (request.model, request.limits) == ("turbo", {"max_line_width": 37})
    assert request.options == {"language": "de", "glossary": ("kubectl",)}
    assert (values("listen").model, values("listen").language) == ("base", "de")
    assert (values("serve").port, values("serve").model) == (8080, ["turbo"])


def test_flags_beat_the_environment_which_beats_a_table_which_beats_the_top(monkeypatch, words, capsys):
    configure("seed = 1\nbest-of = 1\nbeam_size = 1\npatience = 1\n[transcribe]\nbest_of = 2\nbeam_size = 2")
    for name, value in {"BEAM_SIZE": "3", "PATIENCE": "3", "SEED": "", "VERBOSE": "yes"}.items():
        monkeypatch.setenv(f"STAPES_{name}", value)
    request = read_request(words("a.wav --patience 4"))
    assert request.options == {"seed": 1, "best_of": 2, "beam_size": 3, "patience": 4}
    told = capsys.readouterr().err.splitlines()
    assert f"best_of = 2, from {config_file()}, line 6" in told
    assert "beam_size = 3, from STAPES_BEAM_SIZE" in told
    assert "patience = 3, from STAPES_PATIENCE; not used, as patience is set by the command line" in told


def test_a_flag_replaces_a_list_and_undoes_a_switch(words, capsys):
    configure(
        'format = ["srt", "json"]\noutput_dir = "out"\nexact = true\nverbose = true\ntimestamps = false'
    )
    request = read_request(words("a.wav -f vtt --no-exact --verbose=false"))
    assert (request.formats, request.output_dir, request.verbose) == (("vtt",), Path("out"), False)
    assert (request.options, capsys.readouterr().err) == ({"exact": False, "timestamps": False}, "")


@pytest.mark.parametrize("flags", ["", "--output -", "--output t.tsv", "--vad off"])
def test_what_a_run_has_no_use_for_does_not_stop_it(flags, capsys):
    configure(
        'format = "srt,json"\nmax_line_width = 30\ntitle = "Talk"\nskip_existing = true\n'
        'speakers = ["A", "B"]\noutput_name = "{name}.{language}"\nvad_threshold = 0.01\nport = 1\n'
    )
    assert main(["a.wav", *flags.split()]) == 0
    written = Path("t.tsv").read_text() if "tsv" in flags else capsys.readouterr().out
    assert written == ("start\tend\ttext\n1000\t3000\thello/5\n" if "tsv" in flags else "hello/5\n")


def test_a_saved_transcript_takes_only_the_glossary(capsys):
    configure('task = "translate"\nbeam_size = 1\nglossary = "names.txt"')
    write("conf/names.txt", "Jon => John")
    write("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nHello, Jon.\n")
    assert (main(["a.srt"]), capsys.readouterr()) == (0, ("Hello, John.\n", ""))


@pytest.mark.parametrize("setting", ["max_line_width = 5", "highlight_words = true"])
def test_a_remembered_layout_leaves_the_users_cues(setting, capsys):
    cue = "1\n00:00:01,000 --> 00:00:02,000\n<i>Hello</i>, Jon.\n\n"
    write("own.srt", cue)
    assert main(["own.srt", "--output", "own.json"]) == 0
    configure(setting)
    for name in ("own.srt", "own.json"):
        assert (main([name, "-f", "srt"]), capsys.readouterr()) == (0, (cue, ""))


def test_a_remembered_layout_shapes_new_cues(capsys):
    configure("max_line_width = 5")
    write("own.srt", "1\n00:00:01,000 --> 00:00:02,000\n<i>Hello</i> Jon.\n")
    assert main(["a.wav", "own.srt", "-f", "srt", "-o", "out"]) == 0
    lines = Path("out/a.srt").read_text().splitlines()[2:-1]
    assert ("".join(lines), len(lines)) == ("hello/5", 2)
    assert "<i>Hello</i> Jon." in Path("out/own.srt").read_text()
    assert main(["own.srt", "-f", "srt", "--max-line-count", "2"]) == 0
    assert "\nHello\nJon.\n" in capsys.readouterr().out


def test_a_model_and_an_adapter_do_not_meet_by_accident(values):
    configure('model = "turbo"\nadapter = "./lora"')
    assert Path(values("transcribe").adapter) == Path("conf/lora").absolute()
    assert "adapter" not in values("transcribe -m tiny")
    assert values("transcribe --adapter other").model is values("transcribe --load m.gguf").model is None


def test_a_flag_that_means_something_else_to_another_command_is_not_set(values):
    configure('precision = "int8"\nadapter = "x"\nthreads = 3\nformat = "tsv"\n[finetune]\nbatch_size = 2')
    tuning = values("finetune")
    assert (tuning.threads, tuning.batch_size, "precision" in tuning) == (3, 2, False)
    assert (values("convert").adapter, values("listen").format) == (None, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_file_is_read_as_editors_save_it(words, encoding, newline):
    lines = ["# Défauts", "  prompt = 'Siobhán, café'  # names", "start = 00:01:30", "temperature = [0, 0.5]"]
    configure(
        newline.join([*lines, "language = ['en', 'no']", "logprob_threshold = 'none'"]).encode(encoding)
    )
    assert read_request(words("a.wav")).options == {
        "prompt": "Siobhán, café",
        "start": 90,
        "temperature": (0, 0.5),
        "language": "en,no",
        "logprob_threshold": None,
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("beamsize = 1", "unknown setting 'beamsize'; did you mean beam_size?"),
        ("Language = 'de'", "did you mean language?"),
        ("batch_size = 8", "leave it out"),
        ("output = 'a.txt'", "only as a flag"),
        ("[stapes]", "unknown table [stapes]"),
        ("transcribe.port = 1", "unknown setting 'port'"),
        ("model = small", "straight quotes"),
        ("model = “small”", "straight quotes"),
        ("model =\xa0'small'", "special space"),
        ("exact = True", "true or false"),
        ("model: small", "key = value"),
        ("prompt = 'never closed", "is not TOML"),
        ("temperature = [0, 0.2", "is not TOML"),
        ("seed = 2", "only once"),
        ("best-of = 2", "also set by"),
        ("beam_size = 'many'", "expected a whole number"),
        ("beam_size = 99", "from 1 to 32"),
        ("beam_size = [1, 2]", "not a list"),
        ("exact = 'maybe'", "expected True or False"),
        ("language = false", "expected LANGUAGE"),
        ("language = 'klingon'", "unknown language"),
        ("prompt = 1.10", "text in quotes"),
        ("start = 2024-01-01", "expected TIME"),
        ("speakers = ['Smith, John', 'Ann']", "cannot hold a comma"),
        ("glossary = ['kubectl']", "the name of one file"),
        ("glossary = 'gone.txt'", "cannot read the glossary"),
        (r'glossary = "C:\temp\names.txt"', "single quotes"),
        (r'glossary = "C:\Users\x.txt"', "single quotes"),
    ],
)
def test_a_wrong_line_is_named(line, cause, capsys):
    configure(f"seed = 1\nbest_of = 1\n{line}\n# the end\n")
    assert main(["a.wav"]) == 2
    (told,) = capsys.readouterr().err.splitlines()
    assert cause in told and f"{config_file()}, line 3" in told
    (problem,) = settings_report(parser_of)["problems"]
    assert "line 3" in problem
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])


def test_a_wrong_variable_is_named_and_a_strangers_is_left_alone(monkeypatch, capsys):
    for name in ("LANGAUGE", "DEPLOYMENT_SECRET", "MAX_DURATION"):
        monkeypatch.setenv(f"STAPES_{name}", "1")
    assert main(["a.wav"]) == 0
    (told,) = capsys.readouterr().err.splitlines()
    assert "STAPES_LANGAUGE is ignored" in told and "did you mean language?" in told
    assert [one["key"] for one in settings_report(parser_of)["settings"]] == ["max_duration"]
    monkeypatch.setenv("STAPES_THREADS", "all")
    assert (main(["a.wav"]), main(["a.wav", "--threads", "1"])) == (2, 0)
    assert "STAPES_THREADS: threads: expected a whole number" in capsys.readouterr().err


def test_doctor_says_where_each_setting_is_from_but_not_the_prompt(monkeypatch):
    configure("prompt = 'Ann Lee'\n[serve]\nports = 1")
    monkeypatch.setenv("STAPES_MODEL", "tiny")
    heading, *rows, wrong = _settings_lines(settings_report(parser_of))
    assert heading == f"Settings: {config_file()}"
    assert [re.split(" {2,}", row.strip()) for row in rows] == [
        ["prompt = (7 characters)", f"{config_file()}, line 1"],
        ["[serve] ports = 1", f"{config_file()}, line 3"],
        ["model = tiny", "STAPES_MODEL"],
    ]
    assert wrong.endswith("line 3: unknown setting 'ports'; did you mean port?")


def test_a_file_that_is_named_must_be_there(monkeypatch, capsys):
    monkeypatch.setenv("STAPES_CONFIG", "gone.toml")
    assert main(["a.wav"]) == 2
    assert "gone.toml: cannot read" in capsys.readouterr().err
    monkeypatch.delenv("STAPES_CONFIG")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    assert (main(["a.wav"]), config_file().parts[-2:]) == (0, ("stapes", "config.toml"))
