"""The language of a recording's first speech, without transcribing it."""

from collections.abc import Callable

from stapes.audio import Audio, open_audio
from stapes.pipeline.scheduler import Task
from stapes.pipeline.sources import RequestContext, Segmenter
from stapes.pipeline.whisper.decoder import Steps, WhisperDecoder
from stapes.pipeline.whisper.encoder_slot import EncoderSlot
from stapes.pipeline.windows import Window

_POLL_S = 0.05


class _Listener(WhisperDecoder):
    odds: dict[str, float]

    def transcribe(self, window: Window, slot: int, between_layers: Callable[[], None]) -> Steps:
        yield from ()
        self.odds = EncoderSlot(self._engine, slot, self.options, between_layers).languages(window)
        return []


def language_odds(audio: Audio, order: RequestContext) -> dict[str, float]:
    """The probability of each language, the likeliest first. Empty if there is nothing to hear."""
    engine = order.scheduler.engine
    if (window := _first_window(audio, order)) is None:
        return {}
    if not engine.card.tokenizer.multilingual:
        return {"en": 1.0}
    listener = _Listener(engine, order.options, ())
    task = Task(listener, window, 0.0)
    order.scheduler.submit(task)
    try:
        while task.outcome is None:
            order.scheduler.wait(task, _POLL_S)
    finally:
        task.cancelled = True
    if isinstance(task.outcome, BaseException):
        raise task.outcome
    return dict(sorted(listener.odds.items(), key=lambda item: -item[1]))


def _first_window(audio: Audio, order: RequestContext) -> Window | None:
    options, voice = order.options, Segmenter(order)
    with open_audio(
        audio, sample_rate=order.sample_rate, start=options.start, end=options.end, track=options.track
    ) as recording:
        for block in recording.blocks():
            if windows := voice.feed(block):
                return windows[0]
    return next(iter(voice.finish()), None)
