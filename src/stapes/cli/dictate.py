"""`stapes dictate`: one call starts recording, and the next ends it. The first delivers the text."""

from stapes.dictation.places import runtime_folder
from stapes.dictation.turn import Turn

_NOT_A_PRESS = ("-h", "--help", "--status", "--quit", "--list-microphones", "--list_microphones")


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
