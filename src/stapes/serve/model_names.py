"""The names by which clients may ask for a model. A client's word is only ever looked up, never loaded."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from stapes.checkpoints.hub import REPOSITORIES
from stapes.errors import OptionError
from stapes.serve.errors import ApiError

# Programs that were written for OpenAI ask for whisper-1, gpt-4o-transcribe and the like.
_OPENAI_NAMES = re.compile(r"whisper-1|gpt-[\w.-]*(transcribe|realtime)[\w.-]*")
# The repositories in which faster-whisper and speaches find the stock models.
_CONVERSIONS = re.compile(
    r"(?:systran|guillaumekln|mobiuslabsgmbh|dropbox-dash|deepdml)/faster-(distil-)?whisper-(.+?)(?:-ct2)?"
    r"|distil-whisper/(distil-.+)-ct2"
)
_LONGEST = 100


class ModelNames:
    def __init__(self, sources: Sequence[str], aliases: Mapping[str, str]) -> None:
        self.sources = _by_name(sources)
        """What the operator typed, by the name that clients see. The first is the default."""
        self._exact = {source: name for name, source in self.sources.items()}
        self._exact |= {name: name for name in self.sources}
        self._stock = {_repository(name): name for name in reversed(self.sources)}
        for alias, model in aliases.items():
            if model not in self._exact:
                raise OptionError(f"`alias`: {model} is not served; there are {', '.join(self.sources)}")
            if self._exact.setdefault(alias, self._exact[model]) != self._exact[model]:
                raise OptionError(f"`alias`: {alias} is already the name of another model")
        self.listed = [*dict.fromkeys([*self.sources, *aliases, "whisper-1"])]

    def resolve(self, asked: object) -> str:
        """Return the name of the served model that a client means."""
        if isinstance(asked, str) and asked in self._exact:
            return self._exact[asked]
        word = asked if isinstance(asked, str) and len(asked) < _LONGEST else ""
        if asked in (None, "") or _OPENAI_NAMES.fullmatch(word):
            return next(iter(self.sources))
        if name := self._stock.get(_repository(word)):
            return name
        message = f"the model {asked!r:.100} is not served here; ask for {', '.join(self.listed)}"
        raise ApiError(404, "model_not_found", message, "model")


def _repository(name: str) -> str:
    """Return the maker's repository for any name of a stock model, and other names in small letters."""
    name = name.lower()
    if converted := _CONVERSIONS.fullmatch(name):
        name = "".join(filter(None, converted.groups()))
    return REPOSITORIES.get(name, name)


def _by_name(sources: Sequence[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for source in sources:
        # Clients need not learn where the operator keeps things.
        name = Path(os.path.abspath(source)).name if Path(source).exists() else source  # noqa: PTH100
        if named.setdefault(name, source) != source:
            raise OptionError(f"{named[name]} and {source} would both be served as {name}; rename one")
    return named
