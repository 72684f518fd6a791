"""Other programs' options get a true answer."""

import re
from pathlib import Path

import whisper_ctranslate2

from stapes.cli import main
from stapes.cli.request import make_parser
from stapes.foreign_options import _ANSWERS, answer_for


def test_each_flag_of_faster_whispers_command_is_ours_or_has_an_answer():
    source = Path(whisper_ctranslate2.__path__[0], "commandline.py").read_text(encoding="utf-8")
    flags, parser = re.findall(r'"(--\w+)"', source), make_parser()
    assert len(flags) > 50
    assert [flag for flag in flags if not (parser.action_of(flag) or answer_for(flag))] == []


def test_the_answers_name_only_options_that_exist():
    named = {name for answer in _ANSWERS.values() for name in re.findall(r"`(\w+)`", answer)}
    assert [name for name in named - {"progress"} if not make_parser().action_of(f"--{name}")] == []


def test_a_probability_given_as_the_level_of_speech_is_pointed_out(capsys):
    main(["missing.wav", "--vad_threshold", "0.5"])
    assert "--vad-threshold is a level and not faster-whisper's probability" in capsys.readouterr().err
