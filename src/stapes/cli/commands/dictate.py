"""`stapes dictate`: one call starts recording, and the next ends it. The first delivers the text."""

from typing import TYPE_CHECKING

from stapes.dictation.places import runtime_folder
from stapes.dictation.turn import Turn

if TYPE_CHECKING:
    from stapes.cli.flags import Parser

_NOT_A_PRESS = ("-h", "--help", "--status", "--quit", "--list-microphones", "--list_microphones")


def make_parser() -> "Parser":
    from stapes.cli import dictation

    return dictation.make_parser()


def main(argv: list[str]) -> int:
    # The user waits for the text from the second call on, so that one imports next to nothing.
    turn = None if set(argv) & set(_NOT_A_PRESS) else Turn(runtime_folder())
    if turn is not None and not turn.begin_or_end():
        return 0
    from stapes.cli.dictation import run

    try:
        return run(argv, turn)
    finally:
        if turn is not None:
            turn.release()
