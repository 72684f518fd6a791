"""Timing a script that the user already has."""

import json

import numpy as np
import pytest

import stapes
from stapes.audio import read_audio
from stapes.cli import main
from stapes.cli.script import read_script
from stapes.pipeline.text_alignment import script_lines

SCRIPT = "The SMALLEST bone in your body <sits> inside your ear —\nand it carries ev'ry word that U hear!"


def test_the_script_keeps_its_own_spelling_and_gets_the_times_of_the_speech(model, sample):
    result = model.align(sample, SCRIPT)
    assert [segment.text.strip() for segment in result.segments] == SCRIPT.splitlines()
    heard = [
        word.start for one in model.transcribe(sample, word_timestamps=True).segments for word in one.words
    ]
    assert [word.start for one in result.segments for word in one.words] == pytest.approx(heard, abs=0.15)


def test_real_times_with_lines_that_were_not_read_and_speech_that_is_not_written(model, speech):
    rows = speech("wordtimes")[::5]
    clips = [read_audio(row["audio"]) for row in rows]
    offsets = np.cumsum([0, *map(len, clips)]) / 16_000
    written = [1, 2, 4, 5, 7]
    lines = [
        "Chapter nineteen, by Anonymous",
        *(" ".join(word["word"] for word in rows[n]["words"]) for n in written),
    ]
    with pytest.warns(stapes.StapesWarning, match="1 of the script's 6 lines were not heard"):
        result = model.align(np.concatenate(clips), "\n".join(lines), language="en")
    wanted = [offsets[n] + word["start"] for n in written for word in rows[n]["words"]]
    found = [word.start for one in result.segments[1:] for word in one.words]
    assert np.mean(np.abs(np.subtract(found, wanted)) <= 0.2) >= 0.9


@pytest.mark.parametrize(
    ("audio", "text", "cause"),
    [
        (np.zeros(16_000), "Hello", "no speech"),
        (None, "Ganz anderes Zeug", "not what is said"),
        (None, "...", "words"),
    ],
)
def test_what_cannot_be_aligned_is_refused(model, sample, audio, text, cause):
    with pytest.raises(stapes.StapesError, match=cause):
        model.align(sample if audio is None else audio, text)


def test_words_of_a_script():
    assert script_lines('- "Hello" — there !\n\n你好，世界。') == [
        [' - "Hello" —', " there !"],
        ["你", "好，", "世", "界。"],
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        "Café & 2 < 3\r\n42\r\n",
        "1\r\n00:00:01,000 --> 00:00:02,000\r\n<i>Café &\r\n2 < 3</i>\r\n \r\n"
        "2\r\n00:00:03,000 --> 00:00:04,000\r\n42\r\n",
        "1\n00:00:01,000 --> 00:00:02,000\nCafé & 2 < 3\n2\n00:00:03,000 --> 00:00:04,000\n42\n",
        "WEBVTT\n\nNOTE x\n\n00:01.000 --> 00:02.000 line:0\n<v Ann>Café &amp; 2 &lt; 3\n\n"
        "id\n00:03.000 --> 00:04.000\n42",
        # YouTube's captions roll.
        "WEBVTT\n\n00:01.000 --> 00:02.000\n \nCafé<00:01.500><c> &amp; 2 &lt; 3</c>\n\n"
        "00:02.000 --> 00:02.010\nCafé &amp; 2 &lt; 3\n \n\n"
        "00:02.010 --> 00:04.000\nCafé &amp; 2 &lt; 3\n42",
    ],
)
def test_scripts_as_text_and_as_subtitles(tmp_path, content, encoding):
    (path := tmp_path / "script").write_bytes(content.encode(encoding))
    assert read_script(path).text == "Café & 2 < 3\n42"


def test_the_command(tmp_path, sample, capfd):
    (script := tmp_path / "script.txt").write_text(SCRIPT, encoding="utf-8")
    command = ["align", str(sample), str(script), "--model", "tiny"]
    assert main(command) == 0
    assert capfd.readouterr().out.startswith("1\n00:00:00,")
    assert main([*command, "--output", str(tmp_path / "out.json")]) == 0
    assert json.loads((tmp_path / "out.json").read_bytes())["text"] == SCRIPT.replace("\n", " ")
    assert (main([*command, "--output", str(script)]), main(command[:2])) == (2, 2)
    assert "would overwrite the script" in capfd.readouterr().err
