"""Fetching one copy of a model from the Hugging Face hub into its cache."""

import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import (
    HfApi,
    ModelInfo,
    constants,
    errors,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
)
from huggingface_hub.utils.tqdm import tqdm

from stapes.checkpoints.families import PARAKEET_TYPE
from stapes.checkpoints.folders import (
    ADAPTER_CONFIG,
    ADAPTERS,
    CONFIG,
    EXPORT_INDEX,
    GENERATION_CONFIG,
    INDEXES,
    TRAINING_RECORD,
    VOCABULARIES,
    choose_weights,
    read_json,
    shard_names,
    weight_like,
)
from stapes.checkpoints.hub.cache import absence_marker, cache_folder, repository_folder
from stapes.checkpoints.hub.receipts import add_to_receipt
from stapes.errors import ModelError
from stapes.util.files import write_atomically
from stapes.util.log import announce, size_text
from stapes.util.threads import in_thread

_LISTING_TIMEOUT_S = 10
_MODEL_TYPES = ("whisper", PARAKEET_TYPE)
# One download at a time: silencing the hub changes settings of the whole process.
_lock = threading.Lock()


def download(repository: str, *, weights: bool) -> Path:
    """Complete the snapshot of the repository's main branch, and return its folder."""
    try:
        with _lock, _hub_silenced():
            return _download(repository, weights)
    except ModelError:
        raise
    except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
        raise ModelError(f"{repository}: {_explain(error)}") from error


def _download(repository: str, weights: bool) -> Path:
    listing = _list(repository)
    commit, paths = listing.sha or "", [file.rfilename for file in listing.siblings or ()]
    if not commit.isalnum():
        raise ModelError(f"{repository}: {constants.ENDPOINT} did not answer as a model hub does")
    names = [path for path in paths if "/" not in path and path != EXPORT_INDEX]
    chosen = choose_weights(names) if weights else None
    if weights and chosen is None:
        if several := weight_like(paths):
            raise ModelError(
                f"{repository}: it holds {len(several)} files of weights, such as {several[0]!r:.60}: "
                "download one, and give its path"
            )
        graphs = ", only ONNX graphs" if any(path.endswith(".onnx") for path in paths) else ""
        raise ModelError(f"{repository}: the repository has no weights that stapes reads{graphs}")

    def fetch(name: str, label: str | None = None) -> Path:
        folder = repository_folder(repository)
        is_new = not (file := folder / "snapshots" / commit / name).exists()
        hf_hub_download(repository, name, revision=commit, cache_dir=cache_folder(), tqdm_class=_bar(label))
        if is_new:
            add_to_receipt(folder, file)
        return file

    # Look at the configuration first, so as not to fetch gigabytes of some other network.
    if (
        CONFIG in names
        and (kind := read_json(fetch(CONFIG)).get("model_type", "whisper")) not in _MODEL_TYPES
    ):
        raise ModelError(f"{repository}: this is a {kind!r:.60} model, not Whisper or Parakeet TDT")
    for choices in ((GENERATION_CONFIG,), VOCABULARIES, (TRAINING_RECORD,)):
        if name := next((name for name in choices if name in names), None):
            fetch(name)
    if chosen in ADAPTERS and ADAPTER_CONFIG in names:
        fetch(ADAPTER_CONFIG)
    if chosen is not None:
        shards = shard_names(fetch(chosen)) if chosen in INDEXES else [chosen]
        _announce(repository, commit, shards)
        for number, shard in enumerate(shards, 1):
            part = f" ({number}/{len(shards)})" if len(shards) > 1 else ""
            fetch(shard, f"Downloading {repository}{part}")
    return _record(repository, commit, names)


def _announce(repository: str, commit: str, shards: list[str]) -> None:
    """Say how much is to come. Each file is asked for its size, as a mirror's listing may have none."""
    snapshot = repository_folder(repository) / "snapshots" / commit
    urls = [hf_hub_url(repository, one, revision=commit) for one in shards if not (snapshot / one).exists()]
    if sizes := [get_hf_file_metadata(url).size or 0 for url in urls]:
        amount = f" ({size_text(sum(sizes))})" if all(sizes) else ""
        announce(f"downloading {repository}{amount} into {cache_folder()}")


def _list(repository: str) -> ModelInfo:
    """List the repository on another thread, as Ctrl-C cannot interrupt a name lookup that hangs."""
    answer = in_thread("hub", lambda: HfApi().model_info(repository, timeout=_LISTING_TIMEOUT_S), daemon=True)
    for _ in range(10 * _LISTING_TIMEOUT_S):  # short waits, since Windows does not interrupt them either
        wait([answer], timeout=0.1)
    return answer.result(timeout=0)


def _record(repository: str, commit: str, names: list[str]) -> Path:
    """Leave what the next start needs in order to know, offline, that the snapshot is whole."""
    folder = repository_folder(repository)
    snapshot = folder / "snapshots" / commit
    for name in {CONFIG, GENERATION_CONFIG, *VOCABULARIES}.difference(names):
        marker = absence_marker(snapshot, name)
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    (folder / "refs").mkdir(exist_ok=True)
    with write_atomically(folder / "refs" / "main") as file:
        file.write(commit.encode())
    return snapshot


def _bar(label: str | None) -> type[tqdm]:
    shown = label is not None and sys.stderr is not None and sys.stderr.isatty()

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            second = str(options.get("name")).endswith(".transfer")  # Xet draws two bars for one file
            options.update(desc=label, disable=second or not shown, leave=False, position=0)
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

    return Bar


@contextmanager
def _hub_silenced() -> Iterator[None]:
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="huggingface_hub")
            yield
    finally:
        logger.setLevel(level)


def _explain(error: BaseException) -> str:
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.GatedRepoError):
        return "the repository is gated: accept its terms on the hub, then run `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return "no such folder, and no such model on the hub (a private one needs `hf auth login`)"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "the model is not downloaded yet, and HF_HUB_OFFLINE is set"
    if isinstance(error, errors.HfHubHTTPError):
        return f"the download failed: {constants.ENDPOINT} answered HTTP {error.response.status_code}"
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        return f"the download cannot be stored in {cache_folder()}: {error.strerror}"
    cause = str(error).strip().partition("\n")[0] or "no answer"
    return f"cannot download it from {constants.ENDPOINT} ({cause:.120}): check the network"
