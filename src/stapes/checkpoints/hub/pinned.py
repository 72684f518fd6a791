"""Fetching one file whose size and checksum are known beforehand, from any hub."""

import hashlib
import sys
from pathlib import Path

from huggingface_hub import constants, get_session
from huggingface_hub.utils.tqdm import tqdm

from stapes.errors import ModelError
from stapes.util import model_store
from stapes.util.files import write_atomically
from stapes.util.log import announce, size_text

_TIMEOUT_S = 20


def download_pinned(name: str, url: str, path: Path, n_bytes: int, sha256: str) -> None:
    """Store the file at `path`, or else nothing."""
    try:
        if model_store.current.get().offline or constants.HF_HUB_OFFLINE:
            raise ModelError("`offline` or HF_HUB_OFFLINE is set")
        announce(f"downloading {name} ({size_text(n_bytes)}) into {path.parent}")
        data = _fetch(name, url, n_bytes)
        if hashlib.sha256(data).hexdigest() != sha256:
            raise ModelError("what came is not the file that its makers published")
    except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0] or "no answer"
        raise ModelError(
            f"{name}: cannot download this speaker model ({cause:.120}): "
            f"fetch {url} by hand, and save it as {path}"
        ) from error
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as file:
            file.write(data)
    except OSError as error:
        raise ModelError(
            f"{name}: the download cannot be stored in {path.parent}: {error.strerror}; give `cache_dir`"
        ) from error


def _fetch(name: str, url: str, n_bytes: int) -> bytearray:
    """Use the hub's client, for its proxies and certificates. It adds no token by itself."""
    data, is_shown = bytearray(), sys.stderr is not None and sys.stderr.isatty()
    with (
        get_session().stream("GET", url, timeout=_TIMEOUT_S, follow_redirects=True) as response,
        tqdm(  # type: ignore[no-untyped-call]
            desc=f"Downloading {name}",
            total=n_bytes,
            unit="B",
            unit_scale=True,
            leave=False,
            disable=not is_shown,
        ) as bar,
    ):
        if response.status_code != 200:
            raise ModelError(f"the server answered HTTP {response.status_code}")
        for piece in response.iter_bytes():
            data += piece
            bar.update(len(piece))
            if len(data) > n_bytes:
                break
    return data
