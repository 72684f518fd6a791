"""One script for each language of a transcript: that of its tag, or else its usual one.

Whisper has one token for a language, and writes whichever script it likes from one window to the next.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import filterfalse, islice

from stapes.languages import LANGUAGES, usual_script
from stapes.options import Options, is_replacement
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.results import Segment

_CHINESE, _SERBIAN = ("Hans", "Hant", "Hant-HK"), ("Cyrl", "Latn")
_CONVERTIBLE = {"zh": _CHINESE, "yue": _CHINESE, "sr": _SERBIAN, "bs": _SERBIAN}
# Each script's ISO 15924 code, and the words with which Unicode's names for its letters begin.
_LETTER_NAMES = """
    Arab:ARABIC Armn:ARMENIAN Beng:BENGALI Cyrl:CYRILLIC Deva:DEVANAGARI Ethi:ETHIOPIC Geor:GEORGIAN
    Grek:GREEK Gujr:GUJARATI Guru:GURMUKHI Hans:CJK Hant:CJK Hebr:HEBREW Jpan:HIRAGANA:KATAKANA:CJK
    Khmr:KHMER Knda:KANNADA Kore:HANGUL:CJK Laoo:LAO Latn:LATIN Mlym:MALAYALAM Mymr:MYANMAR Sinh:SINHALA
    Taml:TAMIL Telu:TELUGU Thai:THAI Tibt:TIBETAN
"""
# The smallest model that was seen to write a language in its usual script, where `tiny` does not.
_SMALLEST_ABLE = {"hi": "small"}
_LEAST_LETTERS = 8
# Names and borrowed words are written in Latin letters among any script, so more of those may pass.
_MOST_LATIN, _MOST_OTHER = 0.8, 0.2


def in_one_script(segments: list[Segment], language: str, setup: WhisperSetup) -> list[Segment]:
    """Return a window's segments in the script that is wanted, if theirs can be converted to it."""
    if language not in _CONVERTIBLE or setup.options.task != "transcribe":
        return segments
    from stapes.util.transliteration import transliterate

    if (script := _wanted_script(language, setup.options)) not in _CONVERTIBLE[language]:
        return segments
    pieces = [[word.word for word in one.words] if one.words else [one.text] for one in segments]
    terms = setup.glossary.terms if setup.glossary else ()
    converted, result = iter(transliterate([piece for own in pieces for piece in own], script, terms)), []
    for segment, own in zip(segments, pieces, strict=True):
        texts = list(islice(converted, len(own)))
        words = segment.words and tuple(
            replace(word, word=text) for word, text in zip(segment.words, texts, strict=True)
        )
        result.append(replace(segment, text="".join(texts), words=words))
    return result


def script_warnings(segments: Iterable[Segment], setup: WhisperSetup) -> Iterator[str]:
    """Yield a warning for each language that the model wrote in a script which cannot be converted."""
    texts = defaultdict(list)
    for segment in segments if setup.options.task == "transcribe" else ():
        if segment.language:
            texts[segment.language].append(segment.text)
    for language, parts in texts.items():
        script = setup.options.scripts.get(language) or usual_script(language)
        if written := _other_script("".join(parts), script):
            wanted = _title(next(iter(_letter_names(script)), script))
            advice = _advice(language, script, setup.spec.variant.name)
            yield f"the model wrote {LANGUAGES[language]} in {written} letters, and not in {wanted}: {advice}"


def _wanted_script(language: str, options: Options) -> str:
    """Return the tag's script. With none, a prompt or a glossary shows which one the user writes."""
    if script := options.scripts.get(language):
        return script
    from stapes.util.transliteration import is_traditional

    if _CONVERTIBLE[language] is _CHINESE:
        typed = " ".join([options.prompt or "", *filterfalse(is_replacement, options.glossary)])
        return "Hant" if is_traditional(typed) else usual_script(language)
    written = _other_script(options.prompt or "", usual_script(language))
    return {"Latin": "Latn", "Cyrillic": "Cyrl"}.get(written or "", usual_script(language))


def _other_script(text: str, script: str) -> str | None:
    """Return the name of the script that takes too much of a text from the one that is wanted."""
    if script == "Latn" and text.isascii():
        return None
    wanted, counts = _letter_names(script), Counter[str]()
    for letter, count in Counter(unicodedata.normalize("NFKC", text)).items():
        name = unicodedata.name(letter, "").replace("-", " ").partition(" ")[0]
        if letter.isalpha() or (name in wanted and unicodedata.category(letter)[0] == "M"):  # Hindi's vowels
            counts[name] += count
    for name, count in counts.most_common():
        most = _MOST_LATIN if name == "LATIN" else _MOST_OTHER
        if name not in wanted and count >= _LEAST_LETTERS and count > most * counts.total():
            return _title(name)
    return None


def _letter_names(script: str) -> list[str]:
    return next((one.split(":")[1:] for one in _LETTER_NAMES.split() if one[:4] == script[:4]), [])


def _title(letter_name: str) -> str:
    return "Chinese" if letter_name == "CJK" else letter_name.title()


def _advice(language: str, script: str, model: str) -> str:
    if script != usual_script(language):
        return "no Whisper model can be told which script to write, unless it is fine-tuned on that one"
    if model in ("tiny", "base") and language in _SMALLEST_ABLE:
        return f"{_SMALLEST_ABLE[language]} and larger models write it"
    larger = "a fine-tuned model" if model == "large-v3" else "large-v3"
    return f"if that is the language spoken, try {larger}"
