"""Whether a window's text came from speech, or was invented for some other loud sound."""

import math
import re

from stapes.engines import DecodeResult
from stapes.ops import Floats
from stapes.vad.voice import voice_cues

# Whisper invents a few words, or a loop. A whole sentence that it believes in is never thrown away.
_SENTENCE_TOKENS, _DIFFERENT_TOKENS, _BELIEVED_LOGPROB = 24, 14, -0.8
_VARIED_WORDS = 4
_SURELY_SPEECH = 0.03  # of the no-speech probability
# What it writes for a cough or a bark: the sign-offs of the videos that it learned from, and interjections.
_FILLER = re.compile(r"thanks?|you|for|watching|yeah|[aeou]+h+|ugh|u+m+|h*m{2,}|h[aeu]+h?|wo{2,}")


def speech_evidence(decoded: DecodeResult, text: str, repetitive: bool, samples: Floats) -> float:
    """The log-odds of speech. docs/speech.md says where the weights come from."""
    sentence = (
        decoded.ended
        and len(decoded.tokens) >= _SENTENCE_TOKENS
        and len(set(decoded.tokens)) >= _DIFFERENT_TOKENS
        and decoded.avg_logprob > _BELIEVED_LOGPROB
    )
    if not repetitive and (sentence or decoded.no_speech_prob < _SURELY_SPEECH):
        return math.inf
    no_speech, cues = min(max(decoded.no_speech_prob, 0.01), 0.99), voice_cues(samples)
    model = -1.86 * math.log(no_speech / (1 - no_speech)) + 1.89 * decoded.avg_logprob
    words = re.findall(r"\w+", text.lower())
    letters = "".join(words)
    noise = all(map(_FILLER.fullmatch, words)) or (
        len(letters) > 2 and len(set(letters)) == 1 and letters.isalpha()
    )
    wording = -2.45 * repetitive - 2.5 * noise - 1.2 * (text.rstrip().endswith("!") and len(words) <= 2)
    # The model's no-speech probability runs high in languages that it hardly knows.
    gliding = cues.gliding * (4.5 if len(set(words)) >= _VARIED_WORDS else 1.26)
    return model + wording + gliding + 5.57 * cues.movement - 7.78 * cues.shrill - 1.06
