"""The engine that drives our own beam search and sampling over a model runner."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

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
from stapes.engines.runner import ModelRunner
from stapes.errors import ModelError
from stapes.model.layout import Padding, lay_out, stem_length
from stapes.ops import Tensor
from stapes.options import Options
from stapes.search.alignment import align_tokens, move_outliers
from stapes.search.glossary import rows_with_glossary
from stapes.search.logit_filters import LogitFilters, TokenRange
from stapes.search.logits import LogitBias, token_probabilities
from stapes.search.strategies import BeamSearch, Sampling, Search, StepCandidates
from stapes.util.stopwatch import Stopwatch

_TOKENS_BETWEEN_STOP_CHECKS = 16
_MOST_STEPS_BEFORE_ENCODE = 16


@dataclass(repr=False, eq=False)
class _Sequence:
    """A decode request in flight."""

    window: int
    request: DecodeRequest
    search: Search
    no_speech_prob: float


class SearchEngine:
    """Encodes one window at a time, a layer in each `advance`, and otherwise steps all texts together.

    Up to `encode_batch` windows may wait for a runner that encodes all that it was given at once.
    """

    def __init__(
        self,
        spec: ModelSpec,
        runner: ModelRunner,
        padding: Padding | None,
        stopwatch: Stopwatch,
        encode_batch: int = 1,
    ) -> None:
        self.spec = spec
        self.runner = runner
        self.padding = padding
        self.capacity = runner.windows
        self._stopwatch = stopwatch
        self._encode_batch = encode_batch
        self._steps_waited = 0
        self._slots: dict[int, list[int]] = {}
        """The slots of the self-attention KV cache that each window holds."""
        self._encoders: dict[int, Generator[object, None, None]] = {}
        self._encodings: dict[int, Encoding] = {}
        self._sequences: dict[int, _Sequence] = {}
        self._answers: dict[int, object] = {}

    def check(self, options: Options) -> None:
        LogitFilters(self.spec.tokenizer, self.spec.settings, options)

    def admit(self, options: Options) -> int | None:
        # A queue of encodes here would stand in the way of an urgent window that comes later.
        if len(self._encoders) >= self._encode_batch or self._answers or len(self._slots) == self.capacity:
            return None
        rows = rows_with_glossary(options.beam_size) if options.glossary else options.beam_size
        wanted = max(options.best_of if temperature else rows for temperature in options.temperatures)
        free = sorted(set(range(self.runner.slots)).difference(*self._slots.values()))
        if len(free) < wanted:
            return None
        # The lowest first, so that memory is touched only as far as the batch needs it.
        window = min(set(range(self.capacity)) - self._slots.keys())
        self._slots[window] = free[:wanted]
        return window

    def release(self, window: int) -> None:
        for table in (self._slots, self._encoders, self._encodings, self._sequences, self._answers):
            table.pop(window, None)

    def submit(self, window: int, request: Request) -> None:
        match request:
            case EncodeRequest():
                self._begin_encode(window, request)
            case LanguageRequest():
                self._answers[window] = self._language_probs(window)
            case DecodeRequest():
                self._prefill(window, request)
            case AlignRequest():
                self._answers[window] = self._align(window, request)

    def advance(self) -> dict[int, object]:
        # Answers leave before any other work, so that those windows can join the next step.
        if not self._answers and self._encoders and not self._waits_for_batch():
            self._encode_next_layer()
        elif not self._answers and self._sequences:
            self._step()
        answers, self._answers = self._answers, {}
        return answers

    def _waits_for_batch(self) -> bool:
        """Return whether to step first. In a full engine, each text that ends brings one more to encode."""
        if (
            not self._sequences
            or len(self._slots) < self.capacity
            or len(self._encoders) >= self._encode_batch
        ):
            self._steps_waited = _MOST_STEPS_BEFORE_ENCODE
        self._steps_waited += 1
        return self._steps_waited <= _MOST_STEPS_BEFORE_ENCODE

    def _begin_encode(self, window: int, request: EncodeRequest) -> None:
        context = self.spec.dims.n_audio_ctx
        stem = stem_length(len(request.samples), context)
        with self._stopwatch.stage("mel"):
            mel = self.runner.log_mel(request.samples, 2 * stem)
        layout = lay_out(stem, context, self.padding if request.thin else None)
        self._encodings[window] = Encoding(layout.position_of_frame, thinned=layout.bias is not None)
        if not self._encoders:
            self._steps_waited = 0
        self._encoders[window] = self.runner.encode(window, mel, layout)

    def _encode_next_layer(self) -> None:
        window = next(iter(self._encoders))
        try:
            with self._stopwatch.stage("encode"):
                next(self._encoders[window])
            return
        except StopIteration:
            self._answers[window] = self._encodings[window]
        except Exception as error:
            self._answers[window] = error
        del self._encoders[window]

    def _language_probs(self, window: int) -> dict[str, float]:
        tokenizer = self.spec.tokenizer
        with self._stopwatch.stage("decode"):
            found = self.runner.prefill(window, self._slots[window][0], [tokenizer.sot], [0])
            logits = self.runner.logits.fetch(found)[0]
        first = tokenizer.language_token(tokenizer.languages[0])
        scores = logits[first : first + len(tokenizer.languages)].astype(np.float64)
        weights = np.exp(scores - scores.max())
        return dict(zip(tokenizer.languages, (weights / weights.sum()).tolist(), strict=True))

    def _align(self, window: int, request: AlignRequest) -> Alignment:
        (dims, tokenizer, settings), encoding = self.spec, self._encodings[window]
        tokens, first = [*request.prompt, *request.text], len(request.prompt) - 1
        with self._stopwatch.stage("align"):
            scored = self.runner.score(window, self._slots[window][0], tokens, first, tokenizer.eot)
            spans = align_tokens(
                lambda head: encoding.over_frames(scored.attention(*head), request.frames),
                settings.alignment_heads,
                dims,
            )
        return Alignment(move_outliers(spans[:-1], scored.probability), scored.probability)

    def _prefill(self, window: int, request: DecodeRequest) -> None:
        dims, tokenizer, settings = self.spec
        prompt, options = request.prompt, request.options
        filters = LogitFilters(tokenizer, settings, options)
        limit = min(dims.n_text_ctx // 2, dims.n_text_ctx - len(prompt))
        search: Search
        if request.temperature:
            search = Sampling(filters, options, limit, request.temperature, request.seed)
        elif request.glossary:
            from stapes.search.glossary_search import GlossarySearch  # few starts need it

            search = GlossarySearch(filters, options, limit, request.glossary)
        else:
            search = BeamSearch(filters, options, limit)
        with self._stopwatch.stage("decode"):
            logits_at = [prompt.index(tokenizer.sot), len(prompt) - 1]
            logits = self.runner.prefill(window, self._slots[window][0], prompt, logits_at, search.width)
            [no_speech_prob] = token_probabilities(
                self.runner.logits, logits[:1], [tokenizer.no_speech], dims.n_vocab
            )
            sequence = self._sequences[window] = _Sequence(window, request, search, no_speech_prob)
            self._choose_tokens([sequence], logits[1:])

    def _step(self) -> None:
        with self._stopwatch.stage("decode"):
            sequences = list(self._sequences.values())
            rows = [
                (text.tokens[-1], len(one.request.prompt) + len(text.tokens) - 1, one.window, slot)
                for one in sequences
                for text, slot in zip(one.search.live, self._slots[one.window], strict=False)
            ]
            self._choose_tokens(sequences, self.runner.step(rows))

    def _choose_tokens(self, sequences: Sequence[_Sequence], logits: Tensor) -> None:
        """Extend every live hypothesis from its row of `logits`."""
        allowed: list[tuple[TokenRange, TokenRange]] = []
        biases: list[LogitBias] = []
        shares: list[slice] = []
        for sequence in sequences:
            live, filters = sequence.search.live, sequence.search.filters
            shares.append(slice(len(allowed), len(allowed) + len(live)))
            begun = live[0].tokens or sequence.request.prompt[-1] < filters.eot  # a prompt may hold a prefix
            biases.append(LogitBias(shares[-1], filters.banned if begun else filters.banned_first, -np.inf))
            if sequence.request.temperature and (glossary := sequence.request.glossary):
                for row, text in enumerate(live, len(allowed)):
                    biases += glossary.sampling_biases(text.tokens, row)
            allowed += [filters.allowed(text.tokens, text.last_time) for text in live]
        reader, best = self.runner.logits, max(one.search.candidates for one in sequences)
        reader.add_biases(logits, biases)
        top = reader.topk_logsumexp(logits, np.array(allowed, np.int32), best)
        columns = [allowed, *(part.tolist() for part in top)]
        for sequence, rows in zip(sequences, shares, strict=True):
            values = sequence.search.read(reader, logits[rows])
            try:
                self._extend(sequence, list(map(StepCandidates, values, *(part[rows] for part in columns))))
            except ModelError as error:
                self._finish(sequence, error)

    def _extend(self, sequence: _Sequence, candidates: Sequence[StepCandidates]) -> None:
        search, request, slots = sequence.search, sequence.request, self._slots[sequence.window]
        parents = search.advance(candidates)
        if search.live:
            tokens = search.live[0].tokens
            is_due = len(tokens) % _TOKENS_BETWEEN_STOP_CHECKS == 0
            if is_due and request.should_stop and request.should_stop(tokens):
                search.stop()
            elif search.width > 1:
                cached = len(request.prompt) + len(tokens) - 1
                self.runner.reorder(slots[: len(parents)], [slots[parent] for parent in parents], cached)
        if not search.live:
            best = search.best()
            avg_logprob = best.logprob / (len(best.tokens) + 1)
            self._finish(
                sequence, DecodeResult(best.tokens, avg_logprob, sequence.no_speech_prob, best.ended)
            )

    def _finish(self, sequence: _Sequence, answer: DecodeResult | Exception) -> None:
        del self._sequences[sequence.window]
        self._answers[sequence.window] = answer
