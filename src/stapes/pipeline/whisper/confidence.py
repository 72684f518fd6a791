"""How sure a large model is of its words. The thresholds are turbo's; `medium` gains nothing by them."""

import math

from stapes.engines import DecodeResult
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.whisper.encoder_state import EncoderState
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.windows import Window

SURE_LOGPROB = -0.2
"""Below this, thinned padding costs a short window words."""
RECOVERED_LOGPROB = -0.4
"""Below this, what is heard beside a window's text is mostly the babble behind the speaker."""

_PUNCTUATION = bytes(code for code in range(0x21, 0x7F) if not chr(code).isalnum())


def is_spoken(token: bytes) -> bool:
    return bool(token.strip().strip(_PUNCTUATION))


def is_unsure(
    result: DecodeResult,
    least: float,
    window: Window,
    language: str,
    encoder: EncoderState,
    setup: WhisperSetup,
) -> Steps[bool]:
    """Return whether the tokens' mean log-probability is below `least`, and that of the spoken ones too.

    The first is at hand, but it counts timestamps and punctuation, which are unsure in any speech. So is
    a translation, for its many wordings.
    """
    tokenizer = setup.spec.tokenizer
    if not setup.spec.variant.is_large or setup.options.task != "transcribe" or result.avg_logprob >= least:
        return False
    text = [token for token in result.tokens if token < tokenizer.eot]
    if not (spoken := [at for at, token in enumerate(text) if is_spoken(tokenizer.decode_bytes([token]))]):
        return False
    probability = (yield from encoder.align(language, text, window.positions)).probability
    return sum(math.log(probability(at) + 1e-9) for at in spoken) < least * len(spoken)
