"""The portable folder's program: the `stapes` command, with the folder's own model as its default."""

import os
import runpy
import sys
from pathlib import Path

import stapes.options
from stapes.cli import console, main

FOLDER = Path(sys.executable).resolve().parent


def act_as_python(flag: str, target: str, *arguments: str) -> None:
    """`doctor` and `dictate` start helpers with `sys.executable -P`, which here is this program."""
    sys.argv = [flag, *arguments]
    if flag == "-m":
        runpy.run_module(target, run_name="__main__")
    else:
        exec(target, {"__name__": "__main__"})


def use_own_model() -> None:
    # The commands copy the default when they are imported, which is after this.
    if models := sorted((FOLDER / "model").glob("*.gguf")):
        stapes.options.DEFAULT_MODEL = str(models[0])


def keep_caches_here_without_a_home() -> None:
    if os.path.expanduser("~") == "~":  # noqa: PTH111 (Path's raises)
        os.environ.setdefault("XDG_CACHE_HOME", str(FOLDER / "cache"))


def explain_advice_to_use_pip() -> None:
    say = console.say
    advice = "this portable folder takes no extras; with stapes installed in Python, use pip install"
    console.say = lambda message: say(message.replace("pip install", advice, 1))


if __name__ == "__main__":
    if len(sys.argv) > 3 and sys.argv[1:3] in (["-P", "-c"], ["-P", "-m"]):
        act_as_python(*sys.argv[2:])
        sys.exit()
    use_own_model()
    keep_caches_here_without_a_home()
    explain_advice_to_use_pip()
    is_doctor = sys.argv[1:] == ["doctor"]
    status = main()
    if is_doctor:
        print("This portable folder has only the native engine. The others need stapes installed in Python.")
    sys.exit(status)
