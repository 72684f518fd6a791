"""An engine over CTranslate2, which cannot take one step at a time and so decodes whole batches."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import chain, pairwise
from typing import Any

import ctranslate2
import numpy as np

from stapes.audio.mel import log_mel
from stapes.engines import Alignment, DecodeRequest, DecodeResult, ModelSpec
from stapes.errors import ModelError, OptionError
from stapes.ops import Floats
from stapes.options import Options
from stapes.search.alignment import LONGEST_TOKEN, join_strays
from stapes.search.rules import LogitFilters
from stapes.search.strategies import Hypothesis, Search
from stapes.util.stopwatch import Stopwatch
from stapes.util.threads import in_thread

_LEAST_ALIGNED = 8  # positions: its median filter must fit


class CTranslate2Engine:
    def __init__(
        self, card: ModelSpec, whisper: Callable[[int], Any], lanes: int, stopwatch: Stopwatch, capacity: int
    ) -> None:
        """`whisper` gives the model for so many calls at once. A lone window has all the threads."""
        self.card, self.capacity = card, capacity
        self._whisper, self._lanes, self._stopwatch = whisper, lanes, stopwatch
        self._heard: dict[int, Future[Floats]] = {}
        """Each slot's encoding, on the host, as only there can any few be joined into a batch."""
        self._attempts: dict[int, DecodeRequest] = {}

    def check(self, options: Options) -> None:
        LogitFilters(self.card.tokenizer, self.card.settings, options)
        if any(term.strip() for term in options.glossary):
            raise OptionError(
                "the ctranslate2 engine cannot honour glossary: "
                "give the terms as a prompt, or use another engine"
            )
        if options.seed != Options.seed:
            raise OptionError("the ctranslate2 engine cannot honour seed: use another engine")

    def admit(self, options: Options) -> int | None:
        slot = min(set(range(self.capacity)) - self._heard.keys(), default=None)
        if slot is not None:
            self._heard[slot] = Future()
        return slot

    def release(self, slot: int) -> None:
        self._heard.pop(slot, None)
        self._attempts.pop(slot, None)

    def encode(self, slot: int, samples: Floats, *, thin: bool, between_layers: Callable[[], None]) -> bool:
        between_layers()
        dims = self.card.dims
        with self._stopwatch.stage("mel"):
            mel = np.ascontiguousarray(log_mel(samples, dims.n_mels, 2 * dims.n_audio_ctx).T[None])
        whisper = self._whisper(self._lanes if len(self._heard) > 1 else 1)

        def hear() -> Floats:
            heard = whisper.encode(ctranslate2.StorageView.from_array(mel), to_cpu=True)
            return np.array(heard.to(ctranslate2.DataType.float32))

        self._heard[slot] = in_thread("ctranslate2", hear)
        return False

    def languages(self, slot: int) -> dict[str, float]:
        heard = self._joined([slot])
        with self._stopwatch.stage("decode"):
            odds = dict(self._whisper(1).detect_language(heard)[0])
        return {code: odds[f"<|{code}|>"] for code in self.card.tokenizer.languages}

    def submit(self, slot: int, attempt: DecodeRequest) -> None:
        self._attempts[slot] = attempt

    def advance(self) -> dict[int, DecodeResult | Exception]:
        """Decode the oldest attempt, with all those that can share its batch."""
        if not self._attempts:
            return {}
        kinds = {slot: (len(one.prompt), self._settings(one)) for slot, one in self._attempts.items()}
        oldest = next(iter(kinds.values()))
        slots = [slot for slot, kind in kinds.items() if kind == oldest]
        parts = [slots[lane :: self._lanes] for lane in range(min(self._lanes, len(slots)))]
        whisper = self._whisper(self._lanes if len(parts) > 1 else 1)
        batches = [(self._joined(part), [[*self._attempts[slot].prompt] for slot in part]) for part in parts]
        with self._stopwatch.stage("decode"):
            promised = [whisper.generate(*batch, asynchronous=True, **oldest[1]) for batch in batches]
            results = {slot: one.result() for slot, one in zip(chain(*parts), chain(*promised), strict=True)}
        return {slot: self._outcome(self._attempts.pop(slot), results[slot]) for slot in slots}

    def align(self, slot: int, prompt: Sequence[int], text: Sequence[int], positions: int) -> Alignment:
        if not text:
            return Alignment([], [0.0].__getitem__)
        heard, frames = self._joined([slot]), 2 * max(positions, _LEAST_ALIGNED)
        with self._stopwatch.stage("align"):
            # It adds the token for no timestamps itself.
            (found,) = self._whisper(1).align(heard, list(prompt[:-1]), [list(text)], frames)
        entries = dict(reversed(found.alignments))
        starts = [min(entries.get(row, positions), positions - 1) for row in range(len(text) + 1)]
        # The path gives a pause to the token after it.
        spans = [(max(begin, end - LONGEST_TOKEN), end) for begin, end in pairwise(starts)]
        probability = found.text_token_probs.__getitem__
        return Alignment(join_strays(spans, probability), probability)

    def _joined(self, slots: Sequence[int]) -> Any:
        with self._stopwatch.stage("encode"):
            heard = np.concatenate([self._heard[slot].result() for slot in slots])
        return ctranslate2.StorageView.from_array(heard)

    def _settings(self, attempt: DecodeRequest) -> dict[str, Any]:
        (dims, tokenizer, settings), options = self.card, attempt.options
        search: dict[str, Any]
        if attempt.temperature:
            search = {"beam_size": 1, "num_hypotheses": options.best_of}
            search |= {"sampling_topk": 0, "sampling_temperature": attempt.temperature}
        else:
            # Its own length penalty is another, so it gives several texts for ours to rank.
            enough = max(1, round(options.beam_size * options.patience))
            ranked = 1 if options.length_penalty is None else min(enough, options.beam_size)
            search = {"beam_size": options.beam_size, "num_hypotheses": ranked}
            search |= {"patience": enough / options.beam_size}
        controls = range(tokenizer.translate, tokenizer.no_timestamps)
        return search | {
            "length_penalty": int(search["beam_size"] > 1),
            "max_length": dims.n_text_ctx,
            "max_initial_timestamp_index": settings.max_initial_timestamp_index,
            "suppress_tokens": sorted(
                {*LogitFilters(tokenizer, settings, options).banned.tolist(), tokenizer.sot, *controls}
            ),
            "suppress_blank": attempt.prompt[-1] > tokenizer.eot,
            "return_scores": True,
            "return_no_speech_prob": True,
        }

    def _outcome(self, attempt: DecodeRequest, result: Any) -> DecodeResult | Exception:
        (dims, tokenizer, settings), options, prompt = self.card, attempt.options, attempt.prompt
        # A live stream's prompt ends in the start of the text, which comes back as part of the result.
        given = next(count for count, token in enumerate(reversed(prompt)) if token > tokenizer.eot)
        limit = min(dims.n_text_ctx // 2, dims.n_text_ctx - len(prompt) + given) - given
        averaged = not attempt.temperature and options.beam_size > 1
        search = Search(LogitFilters(tokenizer, settings, options), options, limit, len(result.scores))
        search.live = [
            Hypothesis(tuple(tokens[given:]), score * (max(1, len(tokens)) if averaged else 1), 0)
            for tokens, score in zip(result.sequences_ids, result.scores, strict=True)
            if math.isfinite(score)
        ]
        if not search.live:
            return ModelError(
                "the model gave no usable token: its weights are damaged, or too much is suppressed"
            )
        search.stop()
        tokens, logprob, *_ = search.best()
        first_time = tokenizer.timestamp_begin if options.timestamps else dims.n_vocab
        kept = tuple(token for token in tokens if not tokenizer.eot <= token < first_time)
        return DecodeResult(kept, logprob / (len(tokens) + 1), result.no_speech_prob, len(tokens) < limit)
