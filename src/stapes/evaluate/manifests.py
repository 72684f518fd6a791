"""The names under which `convert --check` reads its rows."""

from stapes.evaluate.data import read_rows as read_manifest
from stapes.evaluate.rows import Row

__all__ = ["Row", "read_manifest"]
