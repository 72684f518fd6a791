"""The folder that `stapes record` writes."""

from stapes.datasets.recorder import Takes


def test_a_stored_folder_is_carried_on(stored):
    with Takes(stored / "recordings", "en") as takes:
        assert takes.has("Five.")
