"""A call's options, for a transducer."""

from dataclasses import dataclass

from stapes.model.parakeet.tokenizer import PieceTokenizer
from stapes.options import Options
from stapes.pipeline.checks import Checks
from stapes.search.glossary import Glossary


@dataclass(frozen=True, repr=False, eq=False)
class TransducerSetup:
    tokenizer: PieceTokenizer
    options: Options
    checks: Checks
    glossary: Glossary | None = None

    @property
    def language(self) -> str | None:
        """The one that was given. It labels the text: the model is told none, and tells none."""
        languages = self.options.languages
        return languages[0] if len(languages) == 1 else None
