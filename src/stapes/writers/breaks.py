"""Where a line of text may be broken, and how much each place would disturb a reader."""

import re
import unicodedata
from bisect import bisect
from itertools import pairwise

from stapes.util.sentences import CLOSERS, STOPS, ends_sentence, is_abbreviation
from stapes.writers.phrases import phrase_starts

# What a break costs. Only their order and their rough ratios matter.
SENTENCE, CLAUSE, BEFORE_PHRASE, WORD, AFTER_LEANING_WORD = 0.0, 2.0, 4.5, 6.0, 9.0
TOKEN, CHARACTER = 11.0, 14.0
"""Breaks in scripts without spaces. The model's runs of characters are often words, but not always."""
_WITHIN_PHRASE = 35.0
"""What a break adds if it divides a phrase, in those scripts whose phrases are known."""
AFTER_ABBREVIATION = 30.0
"""At the end of a line, the dot of "Dr." or of "am 3. Mai" is read as a full stop."""
INSIDE_WORD, STRANDED_MARK = 40.0, 100.0
"""These two are taken only when a line has room for nothing else."""

_COMMAS = ",;:—–，、；：､،؛၊"
# Japanese lets no line begin with a small kana, a long vowel or a repeat mark, and Thai none with its own.
_NEVER_FIRST = frozenset(
    STOPS + _COMMAS + "%％・ー々ゝゞヽヾぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮๆฯ"
) - set("—–")
_NO_BREAK_SPACES = "\u00a0\u2007\u202f"
_LEANING_WORDS = re.compile(
    "an?|the|of|to|in|on|at|by|for|from|with|into|and|or|but|my|your|his|its|our|their|i"
)
_PHRASE_OPENERS = re.compile("and|but|or|because|which|who|that|when|while|where|if|with|from|for|in|into")
# Thai and Lao write some vowels as letters before or after their consonant.
_LEADING_VOWELS, _TRAILING_VOWELS = "เแโใไເແໂໃໄ", "ะาำๅະາຳ"
_THAI = "\u0e00"  # the first of the scripts that have no spaces. The dashes come later too.
_CONTEXT = 80  # characters on each side of a break
_VIRAMA = 9  # the combining class of the marks that tie two consonants into one shape


def is_dense(text: str) -> bool:
    """Whether this is Chinese or Japanese, as against other text that quotes a word of them."""
    return not text.isascii() and 5 * sum(map(_is_ideographic, text)) > sum(map(str.isalpha, text))


def is_space(character: str) -> bool:
    return character.isspace() and character not in _NO_BREAK_SPACES


def closes(character: str) -> bool:
    """Whether a line may not begin with this."""
    return character in _NEVER_FIRST or unicodedata.category(character) in ("Pe", "Pf")


def find_breaks(text: str, word_starts: set[int], width: int, language: str | None) -> dict[int, float]:
    """Return the cost of each offset at which a new line may begin, in order. `text` has only single spaces.

    What lies between two of them fits in `width`, unless it is one grapheme.
    """
    starts = _grapheme_starts(text)
    # Any other place is inside a word, and is priced only if a word is too long for a line.
    likely = (at for at in starts if text[at - 1] in " -" or text[at - 1] >= _THAI or text[at] >= _THAI)
    costs = {at: break_cost(text, at, at in word_starts, language) for at in likely}
    chosen = {at for at, cost in costs.items() if cost < INSIDE_WORD}
    for worst in (INSIDE_WORD, STRANDED_MARK):
        for start, end in pairwise([0, *sorted(chosen), len(text)]):
            if end - start > width and len(text[start:end].rstrip(" ")) > width:
                inside = starts[bisect(starts, start) : bisect(starts, end - 1)]
                costs |= {at: break_cost(text, at, at in word_starts, language) for at in inside}
                chosen.update(at for at in inside if costs[at] <= worst)
    if not text.isascii() and (phrases := phrase_starts(text, language)) is not None:
        for at, cost in costs.items():
            if cost in (TOKEN, CHARACTER) and _is_unspaced(text[at - 1]) and _is_unspaced(text[at]):
                costs[at] = TOKEN if at in phrases else cost + _WITHIN_PHRASE
    return {at: costs[at] for at in sorted(chosen)}


def is_between_words(text: str, at: int, cost: float) -> bool:
    """Whether a break from `find_breaks` divides no word, not even at a hyphen, and strands no mark."""
    return cost < STRANDED_MARK if text[at - 1] == " " else cost <= TOKEN and text[at - 1] != "-"


def break_cost(text: str, at: int, starts_word: bool, language: str | None) -> float:
    """Return the cost of beginning a line with text[at]."""
    left, right = text[at - 1], text[at]
    if closes(right):
        return STRANDED_MARK
    before, after = text[max(0, at - _CONTEXT) : at], text[at : at + _CONTEXT]
    if left == " ":
        return _between_words(before[:-1].rpartition(" ")[2], after.partition(" ")[0], language)
    if _opens(left):
        return STRANDED_MARK
    if not (_is_unspaced(left) or _is_unspaced(right)):
        joins_words = left in "-—–" and at > 1 and text[at - 2].isalpha() and right.isalpha()
        return INSIDE_WORD if not joins_words else TOKEN if left == "-" else CLAUSE
    if (cost := _after_punctuation(before, after, language)) is not None:
        return cost
    if left in _LEADING_VOWELS or right in _TRAILING_VOWELS:
        return INSIDE_WORD
    if _opens(right) or (_is_hiragana(left) and not _is_hiragana(right)):  # a particle or an ending is over
        return BEFORE_PHRASE
    return TOKEN if starts_word and not _is_hiragana(right) else CHARACTER


def _between_words(before: str, after: str, language: str | None) -> float:
    if len(before) == 1 and _opens(before):
        return STRANDED_MARK
    if is_abbreviation(before, after, language):
        return AFTER_ABBREVIATION
    if _LEANING_WORDS.fullmatch(before.lower()):
        return AFTER_LEANING_WORD
    if (cost := _after_punctuation(before, after, language)) is not None:
        return cost
    if _is_unspaced(before[-1]) and _is_unspaced(after[0]):
        return CLAUSE  # in these scripts a space is punctuation
    if _PHRASE_OPENERS.fullmatch(after):
        return BEFORE_PHRASE
    # In most languages the shortest words are articles and prepositions, which belong with the next.
    return WORD + 1 if len(before) <= 2 else WORD


def _after_punctuation(before: str, after: str, language: str | None) -> float | None:
    if ends_sentence(before, after, language):
        return SENTENCE
    last = before.rstrip(CLOSERS)[-1:]  # none after a closing mark that stands alone, as in French
    return CLAUSE if not last or last in STOPS + _COMMAS else None


def _grapheme_starts(text: str) -> list[int]:
    """Return the offsets, but for 0, at which a grapheme cluster other than a space begins."""
    if text.isascii():
        return [at for at in range(1, len(text)) if text[at] != " "]
    starts = []
    half_flag = False
    for at, character in enumerate(text):
        is_flag = "\U0001f1e6" <= character <= "\U0001f1ff"
        joined = (is_flag and half_flag) or (not character.isascii() and _extends(text[at - 1], character))
        half_flag = is_flag and not half_flag
        if at and character != " " and not joined:
            starts.append(at)
    return starts


def _extends(left: str, right: str) -> bool:
    return (
        unicodedata.category(right)[0] == "M"
        or right in "\u200c\u200d\u0e33\u0eb3\uff9e\uff9f"
        or left == "\u200d"
        or unicodedata.combining(left) == _VIRAMA
        or "\u1160" <= right <= "\u11ff"  # the vowels and finals of decomposed Korean
        or "\U0001f3fb" <= right <= "\U0001f3ff"  # skin tones
        or "\U000e0020" <= right <= "\U000e007f"  # the tags of regional flags
    )


def _opens(character: str) -> bool:
    return character in "¿¡" or unicodedata.category(character) in ("Ps", "Pi")


def _is_hiragana(character: str) -> bool:
    return "\u3041" <= character <= "\u309f"


def _is_ideographic(c: str) -> bool:
    """Whether this is a Han character or a kana, or their punctuation or a full-width form."""
    return (
        "\u3001" <= c <= "\u312f"
        or "\u3400" <= c <= "\u9fff"
        or "\uf900" <= c <= "\ufaff"
        or "\uff01" <= c <= "\uff9f"
        or "\U00020000" <= c <= "\U0003ffff"
    )


def _is_unspaced(c: str) -> bool:
    """Whether its script has no spaces between words: Han, kana, Thai, Lao, Tibetan, Burmese or Khmer."""
    return c >= _THAI and (c <= "\u109f" or "\u1780" <= c <= "\u17ff" or _is_ideographic(c))
