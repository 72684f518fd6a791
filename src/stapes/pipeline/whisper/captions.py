"""Asking Whisper whether it would describe a sound, as in "(dog barks)", and not transcribe it."""

from stapes.engines import Alignment, AlignRequest
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.windows import Window


def caption_probability(setup: WhisperSetup, window: Window) -> Steps[float]:
    """Return the probability that the text of the window that the engine holds begins as a caption does.

    A decoding cannot tell, as its search bans brackets and shares their probability among the words.
    """
    tokenizer = setup.spec.tokenizer
    # In English whatever is spoken, as in other languages the model has seen few captions.
    task = [tokenizer.language_token("en"), tokenizer.transcribe] if tokenizer.multilingual else []
    prompt, total = [tokenizer.sot, *task, tokenizer.no_timestamps], 0.0
    for mark in tokenizer.caption_marks:
        alignment: Alignment = yield AlignRequest(prompt, [mark], window.positions)
        total += alignment.probability(0)
    return min(total, 1.0)
