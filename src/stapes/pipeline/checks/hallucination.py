"""The hallucination filter: whether a window's text came from speech, or was made up for another sound."""

import math
import re

from stapes.engines import DecodeResult
from stapes.ops import Floats
from stapes.pipeline.checks import Outcome
from stapes.pipeline.windows import Window
from stapes.vad.voice import voice_cues

# Whisper hallucinates a few words, or a loop. A whole sentence that it believes in is never dropped.
_SENTENCE_TOKENS, _DIFFERENT_TOKENS, _BELIEVED_LOGPROB = 24, 14, -0.8
_SURELY_SPEECH = 0.03  # of the no-speech probability
# What it writes for a cough or a bark: the sign-offs of the videos that it learned from, and interjections.
_FILLER = re.compile(r"thanks?|you|for|watching|yeah|[aeou]+h+|ugh|u+m+|h*m{2,}|h[aeu]+h?|wo{2,}")
_VARIED_WORDS = 4
_SHORTEST_WORD = 8  # loud positions

# The weights of a logistic regression, in log-odds of speech. See benchmarks/results/speech.md.
_BIAS = -1.06
_NO_SPEECH_LOGIT, _AVG_LOGPROB = -1.86, 1.89
_REPETITION, _ONLY_FILLER, _SHORT_EXCLAMATION = -2.45, -2.5, -1.2
_SPECTRAL_MOVEMENT, _SHRILL_PITCH = 5.57, -7.78
# The no-speech probability runs high in languages that the model hardly knows, so varied text leans on pitch.
_GLIDING_PITCH, _GLIDING_PITCH_IF_VARIED = 1.26, 4.5


def filter_hallucination(
    result: DecodeResult, text: str, loops: bool, samples: Floats, threshold: float
) -> Outcome | None:
    """Return the outcome of a text whose log-odds of speech are below `threshold`, and otherwise None."""
    if speech_log_odds(result, text, loops, samples) >= threshold:
        return None
    # Repetition counts against a text, and may be all that does. A loop's length is no sign of a sentence.
    if loops and speech_log_odds(result._replace(ended=False), text, False, samples) > 0:
        return Outcome.LOOP_OR_NOISE
    return Outcome.NO_SPEECH


def speech_log_odds(result: DecodeResult, text: str, loops: bool, samples: Floats) -> float:
    """Weigh the model's scores, the wording and the sound."""
    is_sentence = (
        result.ended
        and len(result.tokens) >= _SENTENCE_TOKENS
        and len(set(result.tokens)) >= _DIFFERENT_TOKENS
        and result.avg_logprob > _BELIEVED_LOGPROB
    )
    if not loops and (is_sentence or result.no_speech_prob < _SURELY_SPEECH):
        return math.inf
    no_speech, cues = min(max(result.no_speech_prob, 0.01), 0.99), voice_cues(samples)
    words = re.findall(r"\w+", text.lower())
    letters = "".join(words)
    is_one_letter = len(letters) > 2 and len(set(letters)) == 1 and letters.isalpha()
    return (
        _BIAS
        + _NO_SPEECH_LOGIT * math.log(no_speech / (1 - no_speech))
        + _AVG_LOGPROB * result.avg_logprob
        + _REPETITION * loops
        + _ONLY_FILLER * (all(map(_FILLER.fullmatch, words)) or is_one_letter)
        + _SHORT_EXCLAMATION * (text.rstrip().endswith("!") and len(words) <= 2)
        + (_GLIDING_PITCH_IF_VARIED if len(set(words)) >= _VARIED_WORDS else _GLIDING_PITCH) * cues.gliding
        + _SPECTRAL_MOVEMENT * cues.movement
        + _SHRILL_PITCH * cues.shrill
    )


def has_words(text: str) -> bool:
    """Return whether a text is more than the dots and notes that the model writes for music."""
    return any(map(str.isalnum, text))


def is_silent_after(window: Window, position: int) -> bool:
    """Return whether the rest of a window has no word in it, so that any text for it would be made up."""
    return bool(window.loud[position:].sum() < _SHORTEST_WORD)
