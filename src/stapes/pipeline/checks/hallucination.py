"""The hallucination filter: whether a window's text came from speech, or was made up for another sound.

It is a logistic regression over the sound, the model's scores and the wording, which
`benchmarks/fit_filter.py` fits.
"""

import json
import math
import re
from functools import cache
from pathlib import Path

from stapes.engines import DecodeResult
from stapes.model.variants import OTHER, Variant
from stapes.ops import Floats
from stapes.pipeline.checks import Outcome
from stapes.pipeline.checks.loops import TRUSTED_REPEATS, longest_run
from stapes.pipeline.windows import Window
from stapes.vad.voice_network import voice_log_odds

WEIGHTS = Path(__file__).with_suffix(".json")
"""For each variant that was fitted, and for any other, the log-odds of speech that each cue adds."""
LEAST_VOICE, MOST_VOICE = -6.0, 10.0
"""The voice network's log-odds count only within these, as it has not heard every kind of voice."""

_CLEAR_VOICE = 3.5  # log-odds, above those of every sound in the fit
# Whisper hallucinates a few words, or a loop. A whole sentence that it believes in is never dropped.
_SENTENCE_TOKENS, _DIFFERENT_TOKENS, _BELIEVED_LOGPROB = 24, 14, -0.8
# What it writes for a cough or a bark: the sign-offs of the videos that it learned from, and interjections.
_FILLER = re.compile(
    r"thanks?|you|for|watching|ご視聴\w*|yeah|b?[aeou]+h+|ugh|u+m+|h*m{2,}|h[aeu]+h?|[wy]o{2,}|pf+t?"
)
# Some fine-tuned models always give a no-speech probability near 0, which must not settle the matter.
_LEAST_NO_SPEECH, _MOST_NO_SPEECH = 0.1, 0.99
_LEAST_LOGPROB = -2.0
_SHORTEST_WORD = 8  # loud positions


def filter_hallucination(
    result: DecodeResult, text: str, loops: bool, samples: Floats, variant: Variant
) -> Outcome | None:
    """Return the outcome of a text whose log-odds of speech are below the variant's threshold, or None."""
    loops = loops or longest_run(text) > TRUSTED_REPEATS  # also in a window that is too short to divide
    if not loops and is_sentence(result):
        return None
    weights = _weights().get(variant.name) or _weights()[OTHER]

    def voice_needed(loops: bool) -> float:
        log_odds = sum(weights[cue] * value for cue, value in text_cues(result, text, loops).items())
        return (variant.hallucination_threshold - log_odds) / weights["voice"]

    # A loop on a clear voice is for loop recovery to mend.
    needed = min(voice_needed(True), _CLEAR_VOICE) if loops else voice_needed(False)
    # Most speech is settled by its text, or by the first of its sound.
    if needed <= LEAST_VOICE:
        return None
    if (voice := max(voice_log_odds(samples, min(needed, MOST_VOICE)), LEAST_VOICE)) >= needed:
        return None
    # Repetition counts against a text, and may be all that does.
    return Outcome.LOOP_OR_NOISE if loops and voice >= voice_needed(False) else Outcome.NO_SPEECH


def is_sentence(result: DecodeResult) -> bool:
    """Return whether a text is long, varied and probable."""
    return (
        result.ended
        and len(result.tokens) >= _SENTENCE_TOKENS
        and len(set(result.tokens)) >= _DIFFERENT_TOKENS
        and result.avg_logprob > _BELIEVED_LOGPROB
    )


def text_cues(result: DecodeResult, text: str, loops: bool) -> dict[str, float]:
    """Return the evidence in the model's scores and its wording."""
    no_speech = min(max(result.no_speech_prob, _LEAST_NO_SPEECH), _MOST_NO_SPEECH)
    words = re.findall(r"\w+", text.lower())
    letters = "".join(words)
    is_one_letter = len(letters) > 2 and len(set(letters)) == 1 and letters.isalpha()
    return {
        "bias": 1.0,
        "no_speech": math.log(no_speech / (1 - no_speech)),
        "avg_logprob": max(_LEAST_LOGPROB, result.avg_logprob),
        "loop": loops,
        "filler": all(map(_FILLER.fullmatch, words)) or is_one_letter,
        "exclamation": text.rstrip().endswith("!") and len(words) <= 2,
        "variety": math.log1p(min(len(set(result.tokens)), _DIFFERENT_TOKENS)),
    }


def is_clear_voice(samples: Floats) -> bool:
    """Return whether the sound alone shows that there is speech in it."""
    return voice_log_odds(samples, _CLEAR_VOICE) >= _CLEAR_VOICE


def has_words(text: str) -> bool:
    """Return whether a text is more than the dots and notes that the model writes for music."""
    return any(map(str.isalnum, text))


def is_silent_after(window: Window, position: int) -> bool:
    """Return whether the rest of a window has no word in it, so that any text for it would be made up."""
    return bool(window.loud[position:].sum() < _SHORTEST_WORD)


@cache
def _weights() -> dict[str, dict[str, float]]:
    weights: dict[str, dict[str, float]] = json.loads(WEIGHTS.read_bytes())
    return weights
