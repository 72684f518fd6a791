"""A call's options, checked against a Whisper model and turned into its tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from stapes.engines import ModelSpec
from stapes.errors import OptionError
from stapes.options import Options
from stapes.pipeline.checks import NO_CHECKS, Checks
from stapes.search.glossary import Glossary
from stapes.util.notices import notify


@dataclass(frozen=True, repr=False, eq=False)
class WhisperSetup:
    spec: ModelSpec
    options: Options
    checks: Checks
    prompt: Sequence[int] = ()
    glossary: Glossary | None = None

    @classmethod
    def of(
        cls, spec: ModelSpec, options: Options, checks: Checks, like: "WhisperSetup | None" = None
    ) -> "WhisperSetup":
        """Tokenize the prompt and the glossary, unless `like` has the same ones."""
        same_prompt = like is not None and like.options.prompt == options.prompt
        same_terms = like is not None and like.options.glossary == options.glossary
        return cls(
            spec,
            options,
            NO_CHECKS if options.vad == "off" else checks,
            like.prompt if like and same_prompt else _prompt_tokens(spec, options.prompt or ""),
            like.glossary if like and same_terms else _glossary(spec, options.glossary),
        )

    def with_options(self, **changes: Any) -> "WhisperSetup":
        """Return a copy with other options, which must leave the prompt, the glossary and `vad` alone."""
        return replace(self, options=replace(self.options, **changes))

    def task_tokens(self, language: str) -> list[int]:
        """Return the start of the transcript, with its language and task."""
        tokenizer = self.spec.tokenizer
        if not tokenizer.multilingual:
            return [tokenizer.sot]
        task = tokenizer.translate if self.options.task == "translate" else tokenizer.transcribe
        return [tokenizer.sot, tokenizer.language_token(language), task]


def check_languages(spec: ModelSpec, options: Options) -> None:
    """Raise OptionError for a language or a task that the model has no token for."""
    for language in options.languages:
        spec.tokenizer.language_token(language)
    if options.task == "translate" and not spec.tokenizer.multilingual:
        raise OptionError("this model knows only English, and cannot translate")


def prompt_room(spec: ModelSpec) -> int:
    """Return the most tokens that may come before the start of the transcript."""
    return spec.dims.n_text_ctx // 2 - 1


def _prompt_tokens(spec: ModelSpec, prompt: str) -> list[int]:
    if not prompt.strip():
        return []
    tokens, room = spec.tokenizer.encode(" " + prompt.strip()), prompt_room(spec)
    if len(tokens) > room:
        notify(f"the prompt has {len(tokens)} tokens, and the model sees only the last {room}")
    return tokens[-room:]


def _glossary(spec: ModelSpec, terms: Sequence[str]) -> Glossary | None:
    if not terms:
        return None
    from stapes.util.term_lists import spoken_terms  # its patterns would slow every start

    stripped = spoken_terms(terms)
    return Glossary(stripped, spec.tokenizer) if stripped else None
