"""The folder that `stapes record` writes."""

import numpy as np
import pytest

from stapes import StapesWarning
from stapes.datasets.recorder import Takes
from tests.support.folders import kept, write


def test_a_stored_folder_is_carried_on(stored):
    with Takes(stored / "recordings", "en") as takes:
        assert takes.has("Five.")


def test_a_take_or_a_manifest_that_was_edited_is_kept(tmp_path):
    with Takes(tmp_path, None) as takes:
        takes.add("One.", np.zeros(100))
    with Takes(tmp_path, None) as takes:
        takes.add("One.", np.zeros(200))
        assert kept(tmp_path) == []
        write(tmp_path / "0001.wav", "cleaned up")
        write(takes.manifest, "corrected meanwhile")
        with pytest.warns(StapesWarning, match="is kept as"):
            takes.add("One.", np.zeros(300))
    assert kept(tmp_path) == [b"cleaned up", b"corrected meanwhile"]
