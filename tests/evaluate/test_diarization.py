"""The diarization error rate, and the references that it is scored against."""

import json
import random

import pytest

from stapes.cli import main
from stapes.datasets.rttm import read_references
from stapes.errors import OptionError
from stapes.evaluate.diarization import speaker_errors
from stapes.results import Turn
from tests.support.media import wav_bytes

LINE = "SPEAKER {} 1 0.50 2.00 <NA> <NA> {} <NA> <NA>\n"


def turns(*spans):
    return [Turn(start=start, end=end, speaker=who) for start, end, who in spans]


def test_each_kind_of_error_is_counted():
    reference = turns((0, 10, "Ann"), (8, 14, "Bob"))
    assert speaker_errors(reference, turns((0, 11, "x"), (11, 17, "y"))) == (16, 2, 3, 1)
    assert speaker_errors(reference, []) == (16, 16, 0, 0)
    assert speaker_errors([], []) == (0, 0, 0, 0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:'uem' was approximated")
@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_pyannote(seed):
    metrics = pytest.importorskip("pyannote.metrics.diarization", reason="needs pyannote.metrics")
    from pyannote.core import Annotation, Segment

    chance = random.Random(seed)

    def draw():
        people = "ABCDEF"[: chance.randint(1, 6)]
        starts = [chance.uniform(0, 100) for _ in range(40)]
        ours, theirs = (
            turns(*((at, at + chance.uniform(0.1, 6), chance.choice(people)) for at in starts)),
            Annotation(),
        )
        for track, turn in enumerate(ours):
            theirs[Segment(turn.start, turn.end), track] = turn.speaker
        return ours, theirs.support()

    ours, theirs = zip(draw(), draw(), strict=True)
    found = metrics.DiarizationErrorRate()(*theirs, detailed=True)
    wanted = [found[name] for name in ("total", "missed detection", "false alarm", "confusion")]
    assert speaker_errors(*ours) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_references_are_found_by_their_files_names_or_by_their_lines(tmp_path, encoding):
    for name in ("a.wav", "b.flac", "c.MP3"):
        (tmp_path / name).touch()
    text = ";; a comment\r\n\r\nSPKR-INFO x 1 <NA> <NA> <NA> unknown Zoë <NA>\r\n" + LINE.format(
        "x", "Zoë Lee"
    )
    (tmp_path / "a.RTTM").write_text(text, encoding)
    (tmp_path / "all.rttm").write_text(LINE.format("b", "Bob").replace(" ", "\t") + LINE.format("c", "Cy"))
    found = {path.name: own for path, own in read_references(tmp_path).items()}
    wanted = {"a.wav": "Zoë Lee", "b.flac": "Bob", "c.MP3": "Cy"}
    assert found == {name: turns((0.5, 2.5, who)) for name, who in wanted.items()}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LINE.format("a", "Ann") + "SPEAKER a 1 0,5 2 <NA> <NA> Ann", "line 2"),
        ("SPEAKER a 1 3 -2 <NA> <NA> Ann <NA> <NA>", "line 1"),
        ("0.5 2.5 Ann", "line 1"),
        (LINE.format("a", "Ann") + LINE.format("b", "Ann"), "no recording called b"),
    ],
)
def test_a_reference_that_cannot_be_used_is_named(tmp_path, text, cause):
    (tmp_path / "a.wav").touch()
    (tmp_path / "a.rttm").write_text(text)
    with pytest.raises(OptionError, match=cause):
        read_references(tmp_path)


def test_the_commands_own_rttm_has_no_error(tmp_path, samples, speaker_model, capsys):
    (talk := tmp_path / "my talk.wav").write_bytes(wav_bytes(samples))
    flags = ["--diarize", f"--speaker-model={speaker_model}"]
    assert main([str(talk), "--model=tiny", *flags, f"--output={talk.with_suffix('.rttm')}"]) == 0
    assert main(["eval", f"--data={tmp_path}", "--json", *flags]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["der"], document["speech_seconds"]) == (
        pytest.approx(0, abs=0.1),
        pytest.approx(5.5, abs=1),
    )
