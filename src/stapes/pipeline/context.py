"""What a call hands to the sources of its windows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from stapes.options import Options
from stapes.pipeline.recipe import made_with
from stapes.pipeline.recognizer import Recognizer
from stapes.pipeline.scheduler import Scheduler
from stapes.util.stopwatch import Stopwatch


class RequestContext(NamedTuple):
    """The model and the options of one recording."""

    scheduler: Scheduler
    stopwatch: Stopwatch
    recognizer: Recognizer
    sample_rate: int
    """That of audio which is given as an array."""
    model_facts: Mapping[str, Any] = {}
    """What a transcript says of the model that made it."""

    @property
    def options(self) -> Options:
        return self.recognizer.options

    @property
    def made_with(self) -> dict[str, Any]:
        return made_with(self.model_facts, self.options)

    def with_options(self, **changes: Any) -> "RequestContext":
        return self._replace(recognizer=self.recognizer.with_options(**changes))
