"""The engine that drives our own search over a step model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from stapes.engines import Alignment, DecodeRequest, DecodeResult, ModelSpec
from stapes.engines.runner import ModelRunner
from stapes.errors import ModelError
from stapes.model.layout import Padding, lay_out, stem_length
from stapes.ops import Floats, Tensor
from stapes.options import Options
from stapes.search.alignment import align_tokens, join_strays
from stapes.search.logits import LogitBias, token_probabilities
from stapes.search.rules import LogitFilters, Span
from stapes.search.strategies import BeamSearch, Sampling, Search, StepCandidates
from stapes.util.stopwatch import Stopwatch

_TOKENS_BETWEEN_LOOKS = 16


@dataclass
class _Flight:
    window: int
    attempt: DecodeRequest
    search: Search
    no_speech_prob: float


class SearchEngine:
    def __init__(
        self, card: ModelSpec, model: ModelRunner, padding: Padding | None, stopwatch: Stopwatch
    ) -> None:
        self.card = card
        self.model = model
        self.padding = padding
        self.capacity = model.windows
        self._stopwatch = stopwatch
        self._slots: dict[int, list[int]] = {}
        """The slots of the text cache that each window holds."""
        self._flights: dict[int, _Flight] = {}
        self._outcomes: dict[int, DecodeResult | Exception] = {}

    def check(self, options: Options) -> None:
        LogitFilters(self.card.tokenizer, self.card.settings, options)

    def admit(self, options: Options) -> int | None:
        wanted = max(
            options.best_of if temperature else options.beam_size for temperature in options.temperatures
        )
        free = sorted(set(range(self.model.slots)).difference(*self._slots.values()))
        if len(self._slots) == self.capacity or len(free) < wanted:
            return None
        # The lowest first, so that memory is touched only as far as the batch needs it.
        window = min(set(range(self.capacity)) - self._slots.keys())
        self._slots[window] = free[:wanted]
        return window

    def release(self, slot: int) -> None:
        for table in (self._slots, self._flights, self._outcomes):
            table.pop(slot, None)

    def encode(self, slot: int, samples: Floats, *, thin: bool, between_layers: Callable[[], None]) -> bool:
        dims = self.card.dims
        stem = stem_length(len(samples), dims.n_audio_ctx)
        with self._stopwatch.stage("mel"):
            mel = self.model.spectrum(samples, 2 * stem)
        with self._stopwatch.stage("encode"):
            layout = lay_out(stem, dims.n_audio_ctx, self.padding if thin else None)
            self.model.encode(slot, mel, layout, between_layers)
        return layout.padding is not None

    def languages(self, slot: int) -> dict[str, float]:
        tokenizer = self.card.tokenizer
        with self._stopwatch.stage("decode"):
            found = self.model.prefill(slot, self._slots[slot][0], [tokenizer.sot], [0])
            logits = self.model.logits.fetch(found)[0]
        first = tokenizer.language_token(tokenizer.languages[0])
        scores = logits[first : first + len(tokenizer.languages)].astype(np.float64)
        odds = np.exp(scores - scores.max())
        return dict(zip(tokenizer.languages, (odds / odds.sum()).tolist(), strict=True))

    def submit(self, slot: int, attempt: DecodeRequest) -> None:
        dims, tokenizer, settings = self.card
        prompt, options = attempt.prompt, attempt.options
        rules = LogitFilters(tokenizer, settings, options)
        limit = min(dims.n_text_ctx // 2, dims.n_text_ctx - len(prompt))
        search: Search
        if attempt.temperature:
            search = Sampling(rules, options, limit, attempt.temperature, attempt.seed)
        else:
            search = BeamSearch(rules, options, limit)
        with self._stopwatch.stage("decode"):
            wanted = [prompt.index(tokenizer.sot), len(prompt) - 1]
            logits = self.model.prefill(slot, self._slots[slot][0], prompt, wanted, search.width)
            [no_speech_prob] = token_probabilities(
                self.model.logits, logits[:1], [tokenizer.no_speech], dims.n_vocab
            )
            flight = self._flights[slot] = _Flight(slot, attempt, search, no_speech_prob)
            self._choose([flight], logits[1:])

    def align(self, slot: int, prompt: Sequence[int], text: Sequence[int], positions: int) -> Alignment:
        dims, tokenizer, settings = self.card
        with self._stopwatch.stage("align"):
            study = self.model.score(
                slot, self._slots[slot][0], [*prompt, *text], len(prompt) - 1, tokenizer.eot
            )
            spans = align_tokens(
                lambda head: study.attention(*head)[:, :positions], settings.alignment_heads, dims
            )
        return Alignment(join_strays(spans[:-1], study.probability), study.probability)

    def advance(self) -> dict[int, DecodeResult | Exception]:
        if self._flights:
            with self._stopwatch.stage("decode"):
                flights = list(self._flights.values())
                rows = [
                    (text.tokens[-1], len(flight.attempt.prompt) + len(text.tokens) - 1, flight.window, slot)
                    for flight in flights
                    for text, slot in zip(flight.search.live, self._slots[flight.window], strict=False)
                ]
                self._choose(flights, self.model.step(rows))
        outcomes, self._outcomes = self._outcomes, {}
        return outcomes

    def _choose(self, flights: Sequence[_Flight], logits: Tensor) -> None:
        """Extend every live hypothesis from its row of `logits`."""
        spans: list[tuple[Span, Span]] = []
        changes: list[LogitBias] = []
        shares: list[slice] = []
        for flight in flights:
            live, rules = flight.search.live, flight.search.rules
            shares.append(slice(len(spans), len(spans) + len(live)))
            begun = live[0].tokens or flight.attempt.prompt[-1] < rules.eot  # a prompt may begin the text
            changes.append(LogitBias(shares[-1], rules.banned if begun else rules.banned_first, -np.inf))
            if glossary := flight.attempt.glossary:
                for row, text in enumerate(live, len(spans)):
                    changes += glossary.favour(text.tokens, row)
            spans += [rules.spans(text.tokens, text.last_time) for text in live]
        reader, best = self.model.logits, max(flight.search.candidates for flight in flights)
        reader.change(logits, changes)
        summary = [
            spans,
            *(part.tolist() for part in reader.topk_logsumexp(logits, np.array(spans, np.int32), best)),
        ]
        for flight, rows in zip(flights, shares, strict=True):
            values = reader.fetch(logits[rows]) if flight.attempt.temperature else repeat(None)
            try:
                self._extend(flight, list(map(StepCandidates, values, *(part[rows] for part in summary))))
            except ModelError as error:
                self._land(flight, error)

    def _extend(self, flight: _Flight, outlooks: Sequence[StepCandidates]) -> None:
        search, attempt, slots = flight.search, flight.attempt, self._slots[flight.window]
        parents = search.advance(outlooks)
        if search.live:
            tokens = search.live[0].tokens
            if attempt.hopeless and len(tokens) % _TOKENS_BETWEEN_LOOKS == 0 and attempt.hopeless(tokens):
                search.stop()
            elif search.width > 1:
                cached = len(attempt.prompt) + len(tokens) - 1
                self.model.reorder(slots[: len(parents)], [slots[parent] for parent in parents], cached)
        if not search.live:
            best = search.best()
            avg_logprob = best.logprob / (len(best.tokens) + 1)
            self._land(flight, DecodeResult(best.tokens, avg_logprob, flight.no_speech_prob, best.ended))

    def _land(self, flight: _Flight, outcome: DecodeResult | Exception) -> None:
        del self._flights[flight.window]
        self._outcomes[flight.window] = outcome
