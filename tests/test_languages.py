import json
from pathlib import Path

import pytest

from stapes.checkpoints import locate
from stapes.errors import OptionError
from stapes.languages import LANGUAGES, language_code, language_tag
from stapes.options import Options


def test_the_order_is_that_of_the_tokens():
    ids = json.loads((locate("tiny").path / "generation_config.json").read_bytes())["lang_to_id"]
    assert [f"<|{code}|>" for code in LANGUAGES] == [*sorted(ids, key=ids.get), "<|yue|>"]


def test_every_name_that_transformers_takes():
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    assert {name: language_code(name) for name in TO_LANGUAGE_CODE} == TO_LANGUAGE_CODE


def test_every_code_and_name_in_any_case():
    for code, name in LANGUAGES.items():
        assert {language_code(text) for text in (code, code.upper(), name, f" {name.upper()} ")} == {code}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("pt-BR", "pt"),
        ("zh_CN.UTF-8", "zh"),
        ("zh-Hant-TW", "zh"),
        ("zh-yue", "yue"),
        ("jv", "jw"),
        ("nb_NO", "no"),
        ("haitian_creole", "ht"),
        ("Farsi", "fa"),
    ],
)
def test_locales_and_aliases(text, code):
    assert language_code(text) == code


def test_both_kinds_of_iso_639_2_code():
    kinds = "eng:en ger:de deu:de spa:es slo:sk slk:sk slv:sl CHI:zh zho:zh fre-CA:fr jav:jw nob:no may:ms"
    wanted = dict(pair.split(":") for pair in kinds.split())
    assert {text: language_code(text) for text in wanted} == wanted
    assert Options(language="ger, eng,deu").languages == ("de", "en")


def test_the_three_letter_codes_are_those_of_the_standard():
    path = Path("/usr/share/iso-codes/json/iso_639-2.json")
    if not path.is_file():
        pytest.skip("needs the package iso-codes")
    entries = [one for one in json.loads(path.read_bytes())["639-2"] if one.get("alpha_2") in LANGUAGES]
    assert len(entries) == len(LANGUAGES) - len(["haw", "jw", "yue"])
    for one in entries:
        codes = {language_code(one[kind]) for kind in ("alpha_3", "bibliographic") if kind in one}
        assert codes == {one["alpha_2"]}


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        ("Chinese", "zh"),
        ("zh_CN.UTF-8", "zh-Hans"),
        ("zh-TW", "zh-Hant"),
        ("zh-Hans-HK", "zh-Hans"),
        ("zh-HK", "zh-Hant-HK"),
        ("cmn_Hant", "zh-Hant"),
        ("zh-yue-CN", "yue-Hans"),
        ("Traditional Chinese", "zh-Hant"),
        ("Chinese (Simplified)", "zh-Hans"),
        ("sr_RS.UTF-8@latin", "sr-Latn"),
        ("srp-Cyrl-ME", "sr-Cyrl"),
        ("de-CH-1996", "de"),
        ("Latin", "la"),
    ],
)
def test_a_tag_keeps_its_script(text, tag):
    assert (language_tag(text), language_tag(tag)) == (tag, tag)


def test_a_language_has_one_script():
    assert Options(language="zh-TW,en,zh").scripts == {"zh": "Hant", "en": ""}
    with pytest.raises(OptionError, match="only one script"):
        Options(language="zh-TW,zh-CN")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("frnech", "did you mean French"),
        ("engl", "did you mean English"),
        ("mandrin", "did you mean Chinese"),
        ("xx", "give an English name or a code"),
        ("", "give an English name or a code"),
    ],
)
def test_an_unknown_language_gets_advice(text, advice):
    with pytest.raises(OptionError, match=advice):
        language_code(text)
