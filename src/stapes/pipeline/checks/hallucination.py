"""The hallucination filter: whether a window's text came from speech, or was made up for another sound.

A believable text or a clear voice settles it. The rest is judged by a logistic regression over the sound, the
model's view of it and the wording, which `benchmarks/fit_filter.py` fits.
"""

import json
import math
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from stapes.engines import DecodeResult
from stapes.model.variants import OTHER, Variant
from stapes.ops import Floats
from stapes.pipeline.checks import Outcome
from stapes.pipeline.windows import Window
from stapes.vad.voice_network import voice_log_odds

WEIGHTS = Path(__file__).with_suffix(".json")
"""The log-odds of speech that each cue adds, for each variant that was fitted. Those for any other are
cautious, and leave out the caption."""
CLEAR_VOICE = 6.0
"""The voice network's log-odds at which any text is kept. No sound in the fit reaches them."""

_LEAST_VOICE = -6.0  # the network has not heard every kind of voice, so it is never surer than this
_CAPTION_FLOOR = 0.02  # nor is the model, of a caption or against one
_RARE_CAPTION = 0.01  # less is no evidence, as a fine-tuned model may never write one
# Whisper hallucinates a few words, or a loop. A longer text is believed at a lower probability.
_SENTENCE_TOKENS, _SENTENCE_VARIETY, _SENTENCE_LOGPROB = 24, 14, -0.8
_PHRASE_VARIETY, _PHRASE_LOGPROB, _PHRASE_NO_SPEECH = 10, -0.5, 0.3
# What it writes for a cough or a bark: the sign-offs of the videos that it learned from, and interjections.
_FILLER = r"thanks?|you|for|watching|yeah|b?[aeou]+h+|ugh|u+m+|h*m{2,}|h[aeu]+h?|[wy]o{2,}|pf+t?"
# Parts of those videos' credits in other languages, of which the large models are as sure as of speech.
_CREDITS = (
    "amara.org", "untertitel", "sous-titr", "sottotitoli", "subtítulos", "legendas", "ondertitel", "teksting",
    "altyazı", "субтитр", "продолжение следует", "дякую за перегляд", "ترجمة", "اشتركوا", "字幕",
    "点赞", "訂閱", "ご視聴", "ご覧いただき", "시청해", "đăng ký kênh", "subscribe",
)  # fmt: skip
_LONGEST_CREDIT = 80  # characters
_FAINT_DB, _FAINT_LOGPROB = -45.0, -0.8  # of the loudest position, and of its text
_SHORTEST_WORD = 8  # loud positions


def is_believable(result: DecodeResult, text: str) -> bool:
    """Return whether a text that does not loop is so varied and probable that the sound need not be heard."""
    variety, logprob = len(set(result.tokens)), result.avg_logprob
    if len(result.tokens) >= _SENTENCE_TOKENS and variety >= _SENTENCE_VARIETY:
        is_probable = logprob > _SENTENCE_LOGPROB
    else:
        is_probable = logprob > _PHRASE_LOGPROB and result.no_speech_prob < _PHRASE_NO_SPEECH
    return result.ended and variety >= _PHRASE_VARIETY and is_probable and not _is_filler(text)


def is_faint_and_improbable(result: DecodeResult, window: Window) -> bool:
    """Return whether a text is a guess at a rustle or a breath, which sounds like talk once it is raised."""
    return result.avg_logprob < _FAINT_LOGPROB and bool(window.levels.max() < _FAINT_DB)


def is_clear_voice(samples: Floats) -> bool:
    """Return whether the sound alone shows that there is speech in it."""
    return voice_log_odds(samples, CLEAR_VOICE) >= CLEAR_VOICE


def cues(result: DecodeResult, text: str, loops: bool, voice: float, caption: float) -> dict[str, float]:
    """Return the evidence, given the voice network's log-odds and the probability of a caption."""
    return {
        "bias": 1.0,
        "voice": max(voice, _LEAST_VOICE),
        "caption": _caption_cue(caption),
        "loop": loops,
        "filler": _is_filler(text),
        "exclamation": text.rstrip().endswith("!") and len(_words(text)) <= 2,
        "variety": math.log1p(min(len(set(result.tokens)), _SENTENCE_VARIETY)),
    }


def filter_hallucination(evidence: Mapping[str, float], variant: Variant) -> Outcome | None:
    """Return the outcome of a text whose odds are against its being speech, or else None."""
    is_fitted = variant.name in _weights() and evidence["caption"] >= _caption_cue(_RARE_CAPTION)
    weights = _weights()[variant.name if is_fitted else OTHER]
    if (log_odds := sum(weights[cue] * value for cue, value in evidence.items())) >= 0:
        return None
    # Repetition counts against a text, and may be all that does.
    return Outcome.LOOP_OR_NOISE if log_odds >= weights["loop"] * evidence["loop"] else Outcome.NO_SPEECH


def has_words(text: str) -> bool:
    """Return whether a text is more than the dots and notes that the model writes for music."""
    return any(map(str.isalnum, text))


def is_silent_after(window: Window, position: int) -> bool:
    """Return whether the rest of a window has no word in it, so that any text for it would be made up."""
    return bool(window.audible[position:].sum() < _SHORTEST_WORD)


def _caption_cue(probability: float) -> float:
    return math.log((probability + _CAPTION_FLOOR) / (1 - probability + _CAPTION_FLOOR))


def _is_filler(text: str) -> bool:
    words = _words(text)
    letters = "".join(words)
    return (
        all(re.fullmatch(_FILLER, word) for word in words)
        or (len(letters) > 2 and len(set(letters)) == 1 and letters.isalpha())
        or (len(text) <= _LONGEST_CREDIT and any(credit in text.lower() for credit in _CREDITS))
    )


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


@cache
def _weights() -> dict[str, dict[str, float]]:
    weights: dict[str, dict[str, float]] = json.loads(WEIGHTS.read_bytes())
    return weights
