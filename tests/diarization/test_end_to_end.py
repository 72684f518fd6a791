"""Transcripts with speakers, from the library and the command, on the real networks."""

import io
import json
import threading
from pathlib import Path

import numpy as np
import pytest
import soxr

import stapes
from stapes.batch.journal import Journal
from stapes.cli import main
from stapes.diarization import Diarizer, Voice
from stapes.diarization.finder import SpeakerFinder, keep_voices
from tests.support.media import wav_bytes

RATE = 16_000
QUICK = {"language": "en", "beam_size": 1}


@pytest.fixture(scope="module")
def people(samples):
    """The sample's voice, and a deep one that slowing it gives. Each takes 9 s with its pause."""
    deep = soxr.resample(samples, RATE, 1.35 * RATE)
    return [np.pad(one, (0, 9 * RATE - len(one))) for one in (samples, deep)]


@pytest.fixture(scope="module")
def talk(people):
    return np.concatenate([*people, people[0]])


@pytest.fixture(scope="module")
def diarize(model, speaker_model):
    return lambda audio, **more: model.transcribe(
        audio, diarize=True, speaker_model=speaker_model, **QUICK | more
    )


@pytest.fixture
def command(speaker_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = [
        "--model=tiny",
        "--language=en",
        "--beam-size=1",
        "--diarize",
        f"--speaker-model={speaker_model}",
    ]
    return lambda *words: main([*flags, *words])


def who_says_smallest(result):
    return [segment.speaker for segment in result.segments if "smallest" in segment.text]


def test_words_get_speakers_and_a_saved_transcript_keeps_them(diarize, talk, tmp_path):
    reports = []
    result = diarize(talk, word_timestamps=True, progress=reports.append)
    assert result.speakers == ("Speaker 1", "Speaker 2")
    words = [word for segment in result.segments for word in segment.words]
    assert [word.speaker for word in words] == [f"Speaker {1 + (9 <= word.start < 18)}" for word in words]
    assert [report.diarized_s for report in reports if report.diarized_s][-1] == 27
    assert reports[-1].diarized_s is None

    stapes.write(result, tmp_path / "talk.json")
    assert "campplus" not in (tmp_path / "talk.json").read_text()
    saved = stapes.read(tmp_path / "talk.json", speakers=["Ann Lee", "Bob"])
    rttm = stapes.render(result, "rttm").replace("Speaker_1", "Ann_Lee").replace("Speaker_2", "Bob")
    assert stapes.render(saved, "rttm") == rttm
    kind, _, _, start, length, _, _, name, _, _ = rttm.splitlines()[0].split()
    assert (kind, name) == ("SPEAKER", "Ann_Lee")
    assert (float(start), float(start) + float(length)) == pytest.approx(
        (result.turns[0].start, result.turns[0].end)
    )


def test_a_pipe_and_a_span_and_known_voices(diarize, talk, people):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    result = diarize(Pipe(wav_bytes(talk)), start=9, voices={"Ann": wav_bytes(people[0])})
    assert who_says_smallest(result) == ["Speaker 1", "Ann"]
    assert result.turns[0].start == pytest.approx(9.3, abs=0.5)
    assert result.segments[0].words is None


def test_only_kept_samples_are_not_heard_again(speaker_model, people, tmp_path, monkeypatch):
    diarizer, heard = Diarizer(speaker_model, threads=1), []
    monkeypatch.setattr(diarizer, "voice", lambda name, _: heard.append(name) or Voice(name, np.ones(1)))
    ann, bob = map(wav_bytes, people)
    (tmp_path / "Ann.wav").write_bytes(ann)
    keep_voices(diarizer, str(tmp_path))
    for _ in range(2):
        SpeakerFinder(diarizer, {"Ann": ann, "Bob": bob})
    assert heard == [str(tmp_path / "Ann.wav"), "Bob", "Bob"]


def test_a_track_of_a_dialogue_is_divided(diarize, people):
    silence = np.zeros_like(people[0])
    call = np.stack([np.concatenate([silence, silence, people[0]]), np.concatenate([*people, silence])])
    result = diarize(call, dialogue=True, speakers=["agent", "caller"])
    assert result.speakers == ("agent", "caller (1)", "caller (2)")
    assert who_says_smallest(result) == ["caller (1)", "caller (2)", "agent"]


@pytest.mark.parametrize("seconds", [0, 1, 12])
def test_silence_has_no_speakers(diarize, seconds):
    result = diarize(np.zeros(seconds * RATE, np.float32), num_speakers=3)
    assert (result.segments, result.speakers, stapes.render(result, "rttm")) == ((), (), "")


def test_it_can_be_cancelled_while_it_listens_for_speakers(diarize):
    cancel, reports = threading.Event(), []
    with pytest.raises(stapes.CancelledError):
        diarize(
            np.zeros(600 * RATE, np.float32),
            cancel=cancel,
            progress=lambda at: (reports.append(at), cancel.set()),
        )
    assert reports[-1].diarized_s < 10


def test_labels_agree_across_the_seam_of_a_resumed_run(command, people, monkeypatch, capsys):
    silence = np.zeros(25 * RATE, np.float32)
    parts = [people[0], silence, people[0], people[0], people[0], silence, people[1], people[1], people[0]]
    Path("talk.wav").write_bytes(wav_bytes(np.concatenate(parts)))
    add_span = Journal.add_span

    def save_and_die(*arguments):
        add_span(*arguments)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Journal, "add_span", save_and_die)
        command("talk.wav", "--speakers=Ann,Bob", "--output=talk.json")
    assert command("talk.wav", "--speakers=Ann,Bob", "--output=talk.json") == 0
    assert "continuing from" in capsys.readouterr().err
    saved = json.loads(Path("talk.json").read_text())
    assert saved["turns"][0]["start"] < 1
    assert [one["speaker"] for one in saved["segments"]] == [
        "Bob" if 86 <= one["start"] + 0.5 < 104 else "Ann" for one in saved["segments"]
    ]


def test_a_new_sample_of_a_voice_makes_a_folder_be_done_again(command, people):
    for name, samples in {"in/a.wav": people[0], "voices/Bob.wav": people[1]}.items():
        Path(name).parent.mkdir()
        Path(name).write_bytes(wav_bytes(samples))
    assert command("in", "--voices=voices", "-o", "out") == 0
    assert Path("out/a.txt").read_text().startswith("Speaker 1: ")
    Path("voices/Ann").mkdir()
    Path("voices/Ann/monday.wav").write_bytes(wav_bytes(people[0]))
    assert command("in", "--voices=voices", "-o", "out") == 0
    assert Path("out/a.txt").read_text().startswith("Ann: ")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--voices=silent", "Ann.wav: the sample has no speech"),
        ("--voices=nowhere", "must be a folder of samples"),
        ("--num-speakers=3-2", "a range such as 2-5"),
        ("--num-speakers=0", "a number from 1 to 100"),
        ("--speaker-model=talk.wav", "talk.wav"),
    ],
)
def test_a_mistake_gets_one_line(command, samples, capsys, flag, cause):
    Path("silent").mkdir()
    Path("silent/Ann.wav").write_bytes(wav_bytes(np.zeros(RATE, np.float32)))
    Path("talk.wav").write_bytes(wav_bytes(samples))
    assert command("talk.wav", flag) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("flag", ["--format=rttm", "--num-speakers=2", "--voices=people"])
def test_what_needs_speakers_is_refused_without_them(sample, capsys, flag):
    assert main([str(sample), "--model=none", flag]) == 2
    assert "--diarize" in capsys.readouterr().err
