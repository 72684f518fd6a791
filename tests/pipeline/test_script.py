"""A transcript keeps to one script, and says so where the model cannot."""

import pytest

from stapes import StapesWarning
from stapes.options import Options
from stapes.pipeline.checks import Checks
from stapes.pipeline.whisper.script import script_warnings
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.util.transliteration import simplified
from tests.support.scripted import ScriptedEngine, said, spec_of, texts, voice

SOUND = voice(4)
MIXED = said(0, "他看著裡面的頭髮", 2, 2, "以后的显著发展", 4)


def transcribe(result, languages=(), **options):
    return ScriptedEngine(vad="off", **options).transcribe(SOUND, result, languages=languages)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"language": "zh-CN"}, "他看着里面的头发以后的显著发展"),
        ({"language": "zh"}, "他看着里面的头发以后的显著发展"),
        ({"languages": [{"zh": 1.0}]}, "他看着里面的头发以后的显著发展"),
        ({"language": "zh-TW"}, "他看著裡面的頭髮以後的顯著發展"),
        ({"language": "zh", "prompt": "以下是繁體中文。"}, "他看著裡面的頭髮以後的顯著發展"),
        ({"language": "zh-Hans", "prompt": "以下是繁體中文。"}, "他看着里面的头发以后的显著发展"),
    ],
)
@pytest.mark.parametrize("word_timestamps", [False, True])
def test_chinese_is_in_the_script_of_its_tag_or_else_the_usual_one(options, expected, word_timestamps):
    segments = transcribe(MIXED, word_timestamps=word_timestamps, **options)
    assert texts(segments) == [expected[:8], expected[8:]]
    if word_timestamps:
        assert [word.word for one in segments for word in one.words] == list(expected)


@pytest.mark.parametrize(
    ("written", "options", "expected"),
    [
        ("鄰里之間的干預,余先生", {"language": "zh-TW"}, "鄰里之間的干預,余先生"),
        ("里面", {"language": "zh-HK"}, "裏面"),
        ("台积电的发展", {"language": "zh-TW", "glossary": ["台積電"]}, "台積電的發展"),
        ("東京の時間", {"language": "ja"}, "東京の時間"),
        (" Ljubav i injekcija, Windows XIV", {"language": "sr"}, " Љубав и инјекција, Windows XIV"),
        (" Na rts.rs je Nokia.", {"language": "sr", "glossary": ["Nokia"]}, " На rts.rs је Nokia."),
        (" Љубав, ЊЕГОШ i džep", {"language": "sr-Latn"}, " Ljubav, NJEGOŠ i džep"),
        (" Dobar dan", {"language": "sr", "prompt": "Ovo je razgovor."}, " Dobar dan"),
        (" Good day", {"language": "sr", "task": "translate"}, " Good day"),
    ],
)
def test_what_is_converted_and_what_is_left(written, options, expected):
    assert texts(transcribe(said(0, written, 4), **options)) == [expected]


@pytest.mark.parametrize(
    ("written", "language", "variant", "warning"),
    [
        (
            "میرا وہی مطلب ہے",
            "hi",
            "base",
            "Hindi in Arabic letters, and not in Devanagari: small and larger",
        ),
        ("Mera vahi matlab hai", "hi", "tiny", "Hindi in Latin letters"),
        ("Klimati tropikuli", "ka", "small", "not in Georgian: if that is the language spoken, try large-v3"),
        ("मेरा वही मतलब है दोस्त", "hi-Latn", "small", "no Whisper model"),
        ("मेरा Facebook account है", "hi", "small", None),
        ("コーヒーを飲みながら人々と話す", "ja", "tiny", None),
        ("Ça dépend de l’œuvre", "fr", "tiny", None),
    ],
)
def test_a_script_that_cannot_be_converted_is_reported(written, language, variant, warning):
    setup = WhisperSetup.of(spec_of(variant), Options(language=language), Checks())
    found = list(script_warnings(transcribe(said(0, written, 4), language=language), setup))
    assert [warning in one for one in found] == [True] * bool(warning)


def test_real_chinese_is_in_one_script(model, speech):
    clips = [row["audio"] for row in speech("multilingual") if row.get("locale") == "zh-CN"][:6]
    text = "".join(one.result().text for one in model.stream_many(clips, beam_size=1, temperature=0))
    assert len(text) > 60
    assert text == simplified(text)


def test_real_hindi_from_a_model_that_cannot_write_it(model, speech):
    rows = [row for row in speech("multilingual") if row["language"] == "hi"]
    clip = min(rows, key=lambda row: row["duration"])["audio"]
    with pytest.warns(StapesWarning, match="small and larger models write it"):
        assert len(model.transcribe(clip, language="hi", beam_size=1, temperature=0).warnings) == 1
