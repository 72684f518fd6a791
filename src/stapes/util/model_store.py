"""Where the models of the current call are kept, and whether one may be downloaded.

It is a context variable, as a vocabulary or an adapter's base may be wanted from deep within a reader.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple


class ModelStore(NamedTuple):
    folder: Path | None = None
    """In place of the Hugging Face cache."""
    offline: bool = False

    def changed(self, cache_dir: str | None, offline: bool) -> "ModelStore":
        folder = Path(os.path.expanduser(cache_dir)).absolute() if cache_dir else self.folder  # noqa: PTH111 (Path's may raise)
        return ModelStore(folder, offline or self.offline)


current = ContextVar("model store", default=ModelStore())  # noqa: B039 (it is a tuple)


@contextmanager
def using(store: ModelStore) -> Iterator[None]:
    """The block must not yield."""
    token = current.set(store)
    try:
        yield
    finally:
        current.reset(token)
