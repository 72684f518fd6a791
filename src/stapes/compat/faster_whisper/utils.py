"""Model names, downloads and timestamps."""

import logging

from stapes.compat.errors import familiar_errors
from stapes.compat.models import CONVERTED, DownloadOptions, model_folder
from stapes.compat.samples import format_timestamp

__all__ = ["available_models", "download_model", "format_timestamp", "get_logger"]

_MODELS = CONVERTED


def available_models() -> list[str]:
    return list(_MODELS)


def get_logger() -> logging.Logger:
    return logging.getLogger("faster_whisper")


def download_model(
    size_or_id: str,
    output_dir: str | None = None,
    local_files_only: bool = False,
    cache_dir: str | None = None,
    revision: str | None = None,
    use_auth_token: str | bool | None = None,
) -> str:
    """Return a folder that `WhisperModel` takes. It need not be in CTranslate2's format."""
    with familiar_errors():
        download = DownloadOptions(cache_dir, local_files_only, revision, use_auth_token, output_dir)
        return str(model_folder(size_or_id, download))
