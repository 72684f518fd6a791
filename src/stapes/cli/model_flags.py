"""What the flags about models mean, in each command that has them."""

from argparse import Namespace

from stapes.util import model_store


def use_store(values: Namespace) -> None:
    """Let --cache-dir and --offline hold for the rest of the command."""
    store = model_store.current.get().changed(
        getattr(values, "cache_dir", None), getattr(values, "offline", False)
    )
    model_store.current.set(store)


def default_model(values: Namespace) -> str:
    """Return the model of a command line that names none: its adapter's base, or else the usual one."""
    if adapter := getattr(values, "adapter", None):
        from stapes.checkpoints.sources import base_name

        return base_name(adapter)
    return str(values.usual_model)
