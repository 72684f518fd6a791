"""The languages that Whisper has tokens for, and the ways that people spell them."""

import re

from stapes.errors import OptionError

LANGUAGES: dict[str, str] = {
    "en": "English",
    "zh": "Chinese",
    "de": "German",
    "es": "Spanish",
    "ru": "Russian",
    "ko": "Korean",
    "fr": "French",
    "ja": "Japanese",
    "pt": "Portuguese",
    "tr": "Turkish",
    "pl": "Polish",
    "ca": "Catalan",
    "nl": "Dutch",
    "ar": "Arabic",
    "sv": "Swedish",
    "it": "Italian",
    "id": "Indonesian",
    "hi": "Hindi",
    "fi": "Finnish",
    "vi": "Vietnamese",
    "he": "Hebrew",
    "uk": "Ukrainian",
    "el": "Greek",
    "ms": "Malay",
    "cs": "Czech",
    "ro": "Romanian",
    "da": "Danish",
    "hu": "Hungarian",
    "ta": "Tamil",
    "no": "Norwegian",
    "th": "Thai",
    "ur": "Urdu",
    "hr": "Croatian",
    "bg": "Bulgarian",
    "lt": "Lithuanian",
    "la": "Latin",
    "mi": "Maori",
    "ml": "Malayalam",
    "cy": "Welsh",
    "sk": "Slovak",
    "te": "Telugu",
    "fa": "Persian",
    "lv": "Latvian",
    "bn": "Bengali",
    "sr": "Serbian",
    "az": "Azerbaijani",
    "sl": "Slovenian",
    "kn": "Kannada",
    "et": "Estonian",
    "mk": "Macedonian",
    "br": "Breton",
    "eu": "Basque",
    "is": "Icelandic",
    "hy": "Armenian",
    "ne": "Nepali",
    "mn": "Mongolian",
    "bs": "Bosnian",
    "kk": "Kazakh",
    "sq": "Albanian",
    "sw": "Swahili",
    "gl": "Galician",
    "mr": "Marathi",
    "pa": "Punjabi",
    "si": "Sinhala",
    "km": "Khmer",
    "sn": "Shona",
    "yo": "Yoruba",
    "so": "Somali",
    "af": "Afrikaans",
    "oc": "Occitan",
    "ka": "Georgian",
    "be": "Belarusian",
    "tg": "Tajik",
    "sd": "Sindhi",
    "gu": "Gujarati",
    "am": "Amharic",
    "yi": "Yiddish",
    "lo": "Lao",
    "uz": "Uzbek",
    "fo": "Faroese",
    "ht": "Haitian Creole",
    "ps": "Pashto",
    "tk": "Turkmen",
    "nn": "Nynorsk",
    "mt": "Maltese",
    "sa": "Sanskrit",
    "lb": "Luxembourgish",
    "my": "Burmese",
    "bo": "Tibetan",
    "tl": "Tagalog",
    "mg": "Malagasy",
    "as": "Assamese",
    "tt": "Tatar",
    "haw": "Hawaiian",
    "ln": "Lingala",
    "ha": "Hausa",
    "ba": "Bashkir",
    "jw": "Javanese",
    "su": "Sundanese",
    "yue": "Cantonese",
}
"""Whisper's codes and their English names, in token order. Models before large-v3 lack the last."""

_ALIASES = {
    "bangla": "bn",
    "bokmal": "no",
    "bokmål": "no",
    "castilian": "es",
    "cmn": "zh",
    "farsi": "fa",
    "fil": "tl",
    "filipino": "tl",
    "flemish": "nl",
    "haitian": "ht",
    "in": "id",
    "iw": "he",
    "ji": "yi",
    "jv": "jw",
    "letzeburgesch": "lb",
    "mandarin": "zh",
    "moldavian": "ro",
    "moldovan": "ro",
    "myanmar": "my",
    "māori": "mi",
    "nb": "no",
    "norwegian nynorsk": "nn",
    "panjabi": "pa",
    "pushto": "ps",
    "sinhalese": "si",
    "slovene": "sl",
    "valencian": "ca",
    "zh yue": "yue",
}
_CODES = (
    {code: code for code in LANGUAGES} | {name.lower(): code for code, name in LANGUAGES.items()} | _ALIASES
)
# Each code, with its ISO 639-2 codes: for terminology, and if that differs, for bibliography.
_ISO_639_2 = """
    af:afr am:amh ar:ara as:asm az:aze ba:bak be:bel bg:bul bn:ben bo:bod:tib br:bre bs:bos ca:cat
    cs:ces:cze cy:cym:wel da:dan de:deu:ger el:ell:gre en:eng es:spa et:est eu:eus:baq fa:fas:per fi:fin
    fo:fao fr:fra:fre gl:glg gu:guj ha:hau he:heb hi:hin hr:hrv ht:hat hu:hun hy:hye:arm id:ind
    is:isl:ice it:ita ja:jpn jw:jav ka:kat:geo kk:kaz km:khm kn:kan ko:kor la:lat lb:ltz ln:lin lo:lao
    lt:lit lv:lav mg:mlg mi:mri:mao mk:mkd:mac ml:mal mn:mon mr:mar ms:msa:may mt:mlt my:mya:bur ne:nep
    nl:nld:dut nn:nno no:nor:nob oc:oci pa:pan pl:pol ps:pus pt:por ro:ron:rum ru:rus sa:san sd:snd
    si:sin sk:slk:slo sl:slv sn:sna so:som sq:sqi:alb sr:srp su:sun sv:swe sw:swa ta:tam te:tel tg:tgk
    th:tha tk:tuk tl:tgl tr:tur tt:tat uk:ukr ur:urd uz:uzb vi:vie yi:yid yo:yor zh:zho:chi
"""
_SPELLINGS = _CODES | {other: one[:2] for one in _ISO_639_2.split() for other in one.split(":")[1:]}

# By ISO 15924 code. Every other language is usually written in Latin letters.
_LANGUAGES_BY_SCRIPT = """
    Arab:ar:fa:ps:sd:ur Armn:hy Beng:as:bn Cyrl:ba:be:bg:kk:mk:mn:ru:sr:tg:tt:uk Deva:hi:mr:ne:sa Ethi:am
    Geor:ka Grek:el Gujr:gu Guru:pa Hans:zh Hant:yue Hebr:he:yi Jpan:ja Khmr:km Knda:kn Kore:ko Laoo:lo
    Mlym:ml Mymr:my Sinh:si Taml:ta Telu:te Thai:th Tibt:bo
"""
_USUAL_SCRIPTS = {code: one[:4] for one in _LANGUAGES_BY_SCRIPT.split() for code in one.split(":")[1:]}
_SCRIPT_WORDS = {"simplified": "Hans", "traditional": "Hant", "latin": "Latn", "cyrillic": "Cyrl"}
_CHINESE_REGIONS = {"cn": "Hans", "my": "Hans", "sg": "Hans", "tw": "Hant", "hk": "Hant", "mo": "Hant"}
_SCRIPTS_BY_REGION = {
    "zh": _CHINESE_REGIONS,
    "yue": _CHINESE_REGIONS,
    "sr": {"me": "Latn"},
    "pa": {"pk": "Arab"},
}


def language_code(text: str) -> str:
    """Return Whisper's code for a name, a code or a locale such as `pt-BR` or `zh_CN.UTF-8`, in any case."""
    return language_tag(text).partition("-")[0]


def tagged_language(tag: str | None) -> str | None:
    """Return Whisper's code for the tag of a track or a file, such as `ger` or `pt-BR`, if it knows one."""
    return _SPELLINGS.get((tag or "").lower().partition("-")[0])


def language_tag(text: str) -> str:
    """Return Whisper's code, followed as in `zh-Hant` by the script, if the text names or implies one."""
    parts = re.findall(r"[^-_@()\s]+", re.sub(r"(?<=[-_]\w\w)\.[\w-]+", "", text.lower()))
    named = [_SCRIPT_WORDS[part] for part in parts if part in _SCRIPT_WORDS and len(parts) > 1]
    words = [part for part in parts if not (named and part in _SCRIPT_WORDS)]
    if code := _SPELLINGS.get(" ".join(words[:2]) if words[:2] == ["zh", "yue"] else " ".join(words)):
        subtags = words[2:]
    elif len(first := re.split("[-_]", text.strip().lower())[0]) <= 3 and first in _SPELLINGS:
        code, subtags = _SPELLINGS[first], words[1:]
    else:
        raise _unknown(text, " ".join(parts))
    named += [part.title() for part in subtags[:1] if len(part) == 4 and part.isalpha()]
    regions = _SCRIPTS_BY_REGION.get(code, {})
    script = next(iter(named + [regions[part] for part in subtags if part in regions]), None)
    if script == "Hant" and {"hk", "mo"} & set(subtags):  # a few characters have other forms there
        script += "-HK"
    return f"{code}-{script}" if script else code


def usual_script(code: str) -> str:
    """Return the ISO 15924 code of the script in which a language is mostly written."""
    return _USUAL_SCRIPTS.get(code, "Latn")


def _unknown(text: str, wanted: str) -> OptionError:
    from difflib import get_close_matches

    # Any two letters are close to some code, so only names are worth suggesting.
    names = [name for name in _CODES if len(name) > 3]
    begun = [name for name in names if len(wanted) >= 3 and name.startswith(wanted)]
    if nearest := begun or get_close_matches(wanted, names, n=1):
        code = _CODES[nearest[0]]
        return OptionError(f"unknown language {text!r}: did you mean {LANGUAGES[code]} ({code})?")
    return OptionError(f"unknown language {text!r}: give an English name or a code, such as French or fr")
