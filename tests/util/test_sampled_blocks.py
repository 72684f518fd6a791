"""Caches, resume state and training records hold these checksums, so they must stay as they were."""

import ast
import json
import random

import pytest

from stapes.checkpoints import sources
from stapes.datasets.loading import _fingerprint
from stapes.util import fingerprints

STORED = [
    (0, 0, 0, "af5570f5a1810b7af78c"),
    (5000, 1175684701, 1175684701, "ed815c13f8e6bef13c4e"),
    (300001, 268178362, 4043580876, "9656a82cf5d7f2a9b43f"),
    (1048576, 1675032522, 2016616371, "2e2db944c77aa2199914"),
    (1048577, 3553508047, 1360540167, "ae16e57d3cfadd875697"),
    (3000017, 1711490960, 658928105, "9808fea32ef2c2a7dd67"),
]


@pytest.mark.parametrize(("size", "of_model", "of_recording", "of_row"), STORED)
def test_stored_keys_stay(tmp_path, size, of_model, of_recording, of_row):
    (path := tmp_path / "file").write_bytes(random.Random(size).randbytes(size))
    assert ast.literal_eval(sources.fingerprint([path]))[0][-1] == of_model
    assert json.loads(fingerprints.fingerprint([path]))[0][-1] == of_recording
    assert _fingerprint(path) == of_row
