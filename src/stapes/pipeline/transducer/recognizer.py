"""A transducer, as the pipeline sees it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self

from stapes.engines.transducer import TransducerSpec
from stapes.model import refusals
from stapes.model.parakeet.tokenizer import UNKNOWN, PieceTokenizer
from stapes.options import Options
from stapes.pipeline.checks import NO_CHECKS, Checks
from stapes.pipeline.recognizer import LivePasses, Recognizer
from stapes.pipeline.transducer.decoder import TransducerDecoder
from stapes.pipeline.transducer.setup import TransducerSetup
from stapes.results import Segment
from stapes.search.glossary import Glossary
from stapes.units import SAMPLE_RATE, WINDOW_S
from stapes.util.notices import notify

_MOST_NAMED = 5  # of the terms that a warning lists
_LEAST_DOUBTFUL_S, _MUCH_DOUBTFUL_S = 1.5, 60.0


class TransducerRecognizer:
    window_samples = WINDOW_S * SAMPLE_RATE

    def __init__(self, name: str, spec: TransducerSpec, setup: TransducerSetup) -> None:
        self._name, self._spec, self._setup = name, spec, setup
        self.options, self.checks, self.vocabulary = setup.options, setup.checks, spec.tokenizer
        self.overlaps_windows = setup.checks.seam_repair

    @classmethod
    def of(
        cls, name: str, spec: TransducerSpec, options: Options, checks: Checks, like: Recognizer | None
    ) -> Self:
        """Check the options. `like` is the call's own, whose work and warnings a clip does not repeat."""
        abilities = spec.abilities
        refusals.check_options(name, abilities, options)
        known = refusals.without_effect(abilities, like.options) if like else []
        if idle := [f"`{one}`" for one in refusals.without_effect(abilities, options) if one not in known]:
            notify(
                f"{name}: {abilities.title} decodes each window greedily, and does not use {', '.join(idle)}"
            )
        if isinstance(like, cls) and like.options.glossary == options.glossary:
            glossary = like._setup.glossary
        else:
            glossary = _glossary(name, spec.tokenizer, options.glossary)
        checks = NO_CHECKS if options.vad == "off" else checks
        return cls(name, spec, TransducerSetup(spec.tokenizer, options, checks, glossary))

    def with_options(self, **changes: Any) -> Self:
        setup = replace(self._setup, options=replace(self.options, **changes))
        return type(self)(self._name, self._spec, setup)

    def new_decoder(self) -> TransducerDecoder:
        return TransducerDecoder(self._setup)

    def new_live_passes(self) -> LivePasses:
        from stapes.pipeline.transducer.live_passes import TransducerPasses

        return TransducerPasses(self._setup)

    def language_detector(self) -> NoReturn:
        raise refusals.no_language(self._name, self._spec.abilities)

    def warnings_about(self, segments: Sequence[Segment]) -> Iterator[str]:
        if any(re.search("[α-ω]{2}", one.text) for one in segments) and UNKNOWN in self.vocabulary.encode(
            "ς"
        ):
            yield "the model has no token for Greek's final sigma, and leaves it out; turbo writes it"
        spoken_s = sum(one.end - one.start for one in segments)
        doubtful_s = sum(one.end - one.start for one in segments if one.doubtful)
        if doubtful_s >= max(_LEAST_DOUBTFUL_S, min(spoken_s / 3, _MUCH_DOUBTFUL_S)):
            yield (
                f"the model was unsure of {doubtful_s:.0f} s of its text: if the speech is unclear, or in "
                f"none of its {len(self._spec.languages)} languages, try turbo"
            )


def _glossary(name: str, tokenizer: PieceTokenizer, entries: Sequence[str]) -> Glossary | None:
    if not entries:
        return None
    from stapes.util.term_lists import spoken_terms  # its patterns would slow every start

    is_spelled = {term: UNKNOWN not in tokenizer.encode(term) for term in spoken_terms(entries)}
    if lacking := [repr(term) for term in is_spelled if not is_spelled[term]]:
        notify(
            f"{name}: the model lacks a character of {', '.join(lacking[:_MOST_NAMED])}, and cannot favour "
            "such terms: list each as a replacement, heard => written"
        )
    terms = [term for term in is_spelled if is_spelled[term]]
    return Glossary(terms, tokenizer) if terms else None
