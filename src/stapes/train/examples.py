"""Training examples: windows of joined clips, and the target tokens of each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stapes.audio.mel import log_mel
from stapes.datasets.rows import Row
from stapes.datasets.samples import SampleReader
from stapes.engines import ModelSpec
from stapes.model.dims import Dims
from stapes.model.layout import AFTER_SOUND_IF_STORED, stem_length
from stapes.model.tokenizer import Tokenizer
from stapes.ops import Floats, Indices
from stapes.pipeline.checks.level import at_speaking_level
from stapes.train.augment import Augmenter, at_speed
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION
from stapes.util.scripts import is_unspaced
from stapes.vad.energy import loud_positions

_TIMED_SHARE, _PROMPTED_SHARE = 0.7, 0.1
_LONGEST_PROMPT = 32  # tokens
_GAP_S = (0.1, 0.8)
# In positions of 20 ms: how far a time may lie inside the speech, and how far after it.
_INSIDE, _AFTER = 5, 25
_LONGEST_PHRASE = 750
_ROUND_POSITIONS = 32  # a CPU compiles code for each new shape of product, so there should be few
_NO_TARGET = (0, 0)


class Example(NamedTuple):
    mel: Floats
    tokens: Indices
    """The decoder's input."""
    spans: Indices
    """(tokens, 2): the begin and end of the tokens that may follow each. An empty span is no target."""

    @property
    def stem(self) -> int:
        """The length of the encoder's input after its convolutions, in positions."""
        return len(self.mel) // 2

    @property
    def n_targets(self) -> int:
        return int(np.count_nonzero(self.spans[:, 1]))


class _TimedTokens(NamedTuple):
    begin: int
    end: int
    """Positions in the window."""
    tokens: list[int]


def window_mel(samples: Floats, dims: Dims) -> Floats:
    computed = stem_length(len(samples), dims.n_audio_ctx) + AFTER_SOUND_IF_STORED
    stem = min(dims.n_audio_ctx, computed + -computed % _ROUND_POSITIONS - AFTER_SOUND_IF_STORED)
    return log_mel(samples, dims.n_mels, 2 * stem)


def sot_sequence(tokenizer: Tokenizer, language: str | None, timed: bool) -> list[int]:
    """Return the start-of-transcript tokens that ask for a transcript in `language`."""
    task = (
        [tokenizer.language_token(language or "en"), tokenizer.transcribe] if tokenizer.multilingual else []
    )
    return [tokenizer.sot, *task, *([] if timed else [tokenizer.no_timestamps])]


def text_tokens(tokenizer: Tokenizer, text: str) -> list[int]:
    """Encode a phrase as Whisper writes it: after a space, except in scripts that have none."""
    text = " ".join(text.split())
    return tokenizer.encode(text if not text or is_unspaced(text[0]) else f" {text}")


def token_room(dims: Dims) -> int:
    """Return the most tokens of text and times that a window may have."""
    return dims.n_text_ctx - 5


class ExampleBuilder:
    def __init__(self, spec: ModelSpec, reader: SampleReader, augmenter: Augmenter) -> None:
        self._dims, self._tokenizer = spec.dims, spec.tokenizer
        self._latest_start = spec.settings.max_initial_timestamp_index
        self._reader, self._augmenter = reader, augmenter
        self._room = self._dims.n_audio_ctx * SAMPLES_PER_POSITION

    def fits(self, rows: Sequence[Row]) -> bool:
        """Return whether decoding could write all of the rows' timed text in one window."""
        texts = [text for row in rows for text in [cue.text for cue in row.cues] or [row.text]]
        return (
            sum(len(text_tokens(self._tokenizer, text)) + 2 for text in texts) <= self._dims.n_text_ctx // 2
        )

    def plain(self, row: Row) -> Example:
        """Return a row's example without augmentation or timestamps, for validation."""
        samples = at_speaking_level(self._reader.read(row)[: self._room])
        words = text_tokens(self._tokenizer, row.text)
        return self._example(window_mel(samples, self._dims), [], row.language, False, _exactly(words))

    def augmented(self, rows: Sequence[Row], before: str, random: np.random.Generator) -> Example:
        """Join rows of one language into one augmented window. `before` is some other text, for a prompt.

        Only the last row may run past the window's end. Its target is then Whisper's mark of a cut phrase.
        """
        samples, phrases = self._join(rows, random)
        limit = self._dims.n_audio_ctx
        whole = [phrase for phrase in phrases if phrase.end <= limit]
        may_time = all(phrase.end - phrase.begin <= _LONGEST_PHRASE for phrase in whole)
        targets = self._timed(phrases, random)
        timed = len(whole) < len(phrases) or (may_time and random.random() < _TIMED_SHARE)
        if not (timed := timed and len(targets) <= token_room(self._dims)):
            targets = _exactly([token for phrase in whole for token in phrase.tokens])
        prompt = text_tokens(self._tokenizer, before)[-_LONGEST_PROMPT:]
        if random.random() >= _PROMPTED_SHARE or len(prompt) + len(targets) >= token_room(self._dims):
            prompt = []
        samples = self._augmenter.vary_sound(samples[: self._room], random)
        mel = window_mel(samples, self._dims)
        self._augmenter.spec_augment(mel, len(samples), random)
        return self._example(mel, prompt, rows[0].language, timed, targets)

    def _join(self, rows: Sequence[Row], random: np.random.Generator) -> tuple[Floats, list[_TimedTokens]]:
        clips = [at_speaking_level(self._reader.read(row)[: self._room]) for row in rows]
        gaps = [0, *(round(random.uniform(*_GAP_S) * SAMPLE_RATE) for _ in rows[1:])]
        speed = self._augmenter.draw_speed(random)
        if sum(map(len, clips)) + sum(gaps) > self._room * min(speed, 1):
            speed = 1.0
        parts: list[Floats] = []
        phrases = []
        for row, clip, gap in zip(rows, clips, gaps, strict=True):
            parts.append(np.zeros(gap, np.float32))
            offset = sum(map(len, parts))
            for start_s, end_s, text in _cues(row, clip):
                begin, end = (
                    int(offset + s * SAMPLE_RATE / speed) // SAMPLES_PER_POSITION for s in (start_s, end_s)
                )
                phrases.append(_TimedTokens(begin, end, text_tokens(self._tokenizer, text)))
            parts.append(at_speed(clip, speed))
        return np.concatenate(parts), phrases

    def _timed(
        self, phrases: Sequence[_TimedTokens], random: np.random.Generator
    ) -> list[tuple[int, int, int]]:
        """Return targets with timestamps.

        Any time in the pause beside a phrase counts as right, which leaves the model its own habits.
        """
        zero, limit, targets, last = self._tokenizer.timestamp_begin, self._dims.n_audio_ctx, [], 0

        def time(shown: int, low: int, high: int) -> int:
            low = min(low, limit)
            high = min(max(low, high), limit)
            shown = min(max(low, shown), high)
            targets.append((zero + shown, zero + low, zero + high + 1))
            return shown

        for index, (begin, end, tokens) in enumerate(phrases):
            if begin >= limit:
                break
            latest = begin + _INSIDE if index else min(begin + _INSIDE, self._latest_start)
            low = max(last, begin - _AFTER) if index else 0
            last = time(low if random.random() < 0.7 else begin, low, latest)
            if end > limit:
                break
            targets += _exactly(tokens)
            following = phrases[index + 1].begin if index + 1 < len(phrases) else limit
            low, high = max(last + 1, end - _INSIDE), min(end + _AFTER, following + _INSIDE)
            last = time(min(end + int(random.integers(_AFTER // 2)), following), low, high)
        return targets

    def _example(
        self,
        mel: Floats,
        prompt: list[int],
        language: str | None,
        timed: bool,
        targets: Sequence[tuple[int, int, int]],
    ) -> Example:
        """Assemble an example. A target is the token to feed, and the span of those that count as right."""
        tokenizer = self._tokenizer
        context = [tokenizer.sot_prev, *prompt] if prompt else []
        given = context + sot_sequence(tokenizer, language, timed)
        # Learning the language of every row would end in detecting no other, so that is no target.
        spans = [_NO_TARGET] * (len(given) - 1) + [one[1:] for one in (*targets, *_exactly([tokenizer.eot]))]
        if not targets:
            spans[len(context)] = (tokenizer.no_speech, tokenizer.no_speech + 1)
        tokens = given + [shown for shown, _, _ in targets]
        return Example(mel, np.array(tokens, np.int32), np.array(spans, np.int32))


def _exactly(tokens: Sequence[int]) -> list[tuple[int, int, int]]:
    return [(token, token, token + 1) for token in tokens]


def _cues(row: Row, samples: Floats) -> list[tuple[float, float, str]]:
    """Return a row's phrases. Without cues it is one, from its first loud moment to its last."""
    length_s = len(samples) / SAMPLE_RATE
    if row.cues:
        return [(min(cue.start_s, length_s), min(cue.end_s, length_s), cue.text) for cue in row.cues]
    loud_s = np.flatnonzero(loud_positions(samples)) * SAMPLES_PER_POSITION / SAMPLE_RATE
    begin_s, end_s = (loud_s[0], loud_s[-1]) if len(loud_s) else (0.0, length_s)
    return [(begin_s, end_s, row.text)] if row.text else []
