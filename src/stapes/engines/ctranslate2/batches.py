"""An engine over CTranslate2, which cannot take one step at a time and so decodes whole batches."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import chain, pairwise
from typing import Any

import ctranslate2
import numpy as np

from stapes.audio.mel import log_mel
from stapes.engines import (
    Alignment,
    AlignRequest,
    DecodeRequest,
    DecodeResult,
    EncodeRequest,
    Encoding,
    LanguageRequest,
    ModelSpec,
    Request,
)
from stapes.errors import ModelError, OptionError
from stapes.ops import Floats
from stapes.options import Options, is_replacement
from stapes.search.alignment import LONGEST_TOKEN, move_outliers
from stapes.search.logit_filters import LogitFilters
from stapes.search.strategies import Hypothesis, Search
from stapes.util.stopwatch import Stopwatch
from stapes.util.threads import in_thread

_LEAST_ALIGNED = 8  # positions: its median filter must fit


class CTranslate2Engine:
    def __init__(
        self, spec: ModelSpec, whisper: Callable[[int], Any], lanes: int, stopwatch: Stopwatch, capacity: int
    ) -> None:
        """`whisper` gives the model for so many calls at once. A lone window has all the threads."""
        self.spec, self.capacity = spec, capacity
        self._whisper, self._lanes, self._stopwatch = whisper, lanes, stopwatch
        self._encoded: dict[int, Future[Floats]] = {}
        """Each window's encoding, on the host, as only there can any few be joined into a batch."""
        self._requests: dict[int, DecodeRequest] = {}
        self._answers: dict[int, object] = {}

    def check(self, options: Options) -> None:
        LogitFilters(self.spec.tokenizer, self.spec.settings, options)
        if any(term.strip() and not is_replacement(term) for term in options.glossary):
            raise OptionError(
                "the ctranslate2 engine cannot honour glossary: "
                "give the terms as a prompt, or use another engine"
            )
        if options.seed != Options.seed:
            raise OptionError("the ctranslate2 engine cannot honour seed: use another engine")

    def admit(self, options: Options) -> int | None:
        window = min(set(range(self.capacity)) - self._encoded.keys(), default=None)
        if window is not None:
            self._encoded[window] = Future()
        return window

    def release(self, window: int) -> None:
        for table in (self._encoded, self._requests, self._answers):
            table.pop(window, None)

    def submit(self, window: int, request: Request) -> None:
        match request:
            case EncodeRequest():
                self._answers[window] = self._begin_encode(window, request.samples)
            case LanguageRequest():
                self._answers[window] = self._language_probs(window)
            case DecodeRequest():
                self._requests[window] = request
            case AlignRequest():
                self._answers[window] = self._align(window, request.prompt, request.text, request.frames)

    def advance(self) -> dict[int, object]:
        # Answers leave first, so that those windows can join the next batch.
        answers, self._answers = self._answers, {}
        return answers or self._decode_batch()

    def _begin_encode(self, window: int, samples: Floats) -> Encoding:
        """Start the encoder on a thread. The window's next request waits for it."""
        dims = self.spec.dims
        with self._stopwatch.stage("mel"):
            mel = np.ascontiguousarray(log_mel(samples, dims.n_mels, 2 * dims.n_audio_ctx).T[None])
        whisper = self._whisper(self._lanes if len(self._encoded) > 1 else 1)

        def encode() -> Floats:
            encoded = whisper.encode(ctranslate2.StorageView.from_array(mel), to_cpu=True)
            return np.array(encoded.to(ctranslate2.DataType.float32))

        self._encoded[window] = in_thread("ctranslate2", encode)
        return Encoding(np.arange(dims.n_audio_ctx, dtype=np.int32), thinned=False)

    def _language_probs(self, window: int) -> dict[str, float]:
        encoded = self._joined([window])
        with self._stopwatch.stage("decode"):
            probs = dict(self._whisper(1).detect_language(encoded)[0])
        return {code: probs[f"<|{code}|>"] for code in self.spec.tokenizer.languages}

    def _decode_batch(self) -> dict[int, object]:
        """Decode the oldest request, with all those that can share its batch."""
        if not self._requests:
            return {}
        kinds = {window: (len(one.prompt), self._settings(one)) for window, one in self._requests.items()}
        oldest = next(iter(kinds.values()))
        windows = [window for window, kind in kinds.items() if kind == oldest]
        parts = [windows[lane :: self._lanes] for lane in range(min(self._lanes, len(windows)))]
        whisper = self._whisper(self._lanes if len(parts) > 1 else 1)
        batches = [
            (self._joined(part), [[*self._requests[window].prompt] for window in part]) for part in parts
        ]
        with self._stopwatch.stage("decode"):
            promised = [whisper.generate(*batch, asynchronous=True, **oldest[1]) for batch in batches]
            results = {
                window: one.result() for window, one in zip(chain(*parts), chain(*promised), strict=True)
            }
        return {window: self._result(self._requests.pop(window), results[window]) for window in windows}

    def _align(self, window: int, prompt: Sequence[int], text: Sequence[int], positions: int) -> Alignment:
        if not text:
            return Alignment([], [0.0].__getitem__)
        encoded, frames = self._joined([window]), 2 * max(positions, _LEAST_ALIGNED)
        with self._stopwatch.stage("align"):
            # It adds the token for no timestamps itself.
            (found,) = self._whisper(1).align(encoded, list(prompt[:-1]), [list(text)], frames)
        entries = dict(reversed(found.alignments))
        starts = [min(entries.get(row, positions), positions - 1) for row in range(len(text) + 1)]
        # The path gives a pause to the token after it.
        spans = [(max(begin, end - LONGEST_TOKEN), end) for begin, end in pairwise(starts)]
        probability = found.text_token_probs.__getitem__
        return Alignment(move_outliers(spans, probability), probability)

    def _joined(self, windows: Sequence[int]) -> Any:
        with self._stopwatch.stage("encode"):
            encoded = np.concatenate([self._encoded[window].result() for window in windows])
        return ctranslate2.StorageView.from_array(encoded)

    def _settings(self, request: DecodeRequest) -> dict[str, Any]:
        (dims, tokenizer, settings), options = self.spec, request.options
        search: dict[str, Any]
        if request.temperature:
            search = {"beam_size": 1, "num_hypotheses": options.best_of}
            search |= {"sampling_topk": 0, "sampling_temperature": request.temperature}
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
            "suppress_blank": request.prompt[-1] > tokenizer.eot,
            "return_scores": True,
            "return_no_speech_prob": True,
        }

    def _result(self, request: DecodeRequest, result: Any) -> DecodeResult | Exception:
        (dims, tokenizer, settings), options, prompt = self.spec, request.options, request.prompt
        # A live stream's prompt ends in the start of the text, which comes back as part of the result.
        given = next(count for count, token in enumerate(reversed(prompt)) if token > tokenizer.eot)
        limit = min(dims.n_text_ctx // 2, dims.n_text_ctx - len(prompt) + given) - given
        averaged = not request.temperature and options.beam_size > 1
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
