"""The `stapes` command: picks the subcommand, and turns whatever goes wrong into one line and a status.

`commands/` has a module for each command. The rest parses (`flags`, `values`, `request`, `completer`), prints
(`console`, `progress`, `delivery`, `batch_display`), or sets up the process (`process`, `loading`).
"""

import os
import sys
from collections.abc import Sequence

from stapes.cli import console, process
from stapes.cli.commands import find_command
from stapes.errors import OptionError, StapesError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. With no `argv` it is the program, and owns the process."""
    if argv is not None:
        return _run(list(argv))
    if "_ARGCOMPLETE" in os.environ:  # a shell asks what could come next
        from stapes.cli.completer import answer_shell

        answer_shell()
    return process.run_as_program(lambda: _run(sys.argv[1:]))


def _run(argv: list[str]) -> int:
    with console.naming_flags(lambda: find_command(argv)[0].make_parser().flags), console.plain_warnings():
        return _status_of(argv)


def _status_of(argv: list[str]) -> int:
    try:
        command, rest = find_command(argv)
        return command.main(rest)
    except BrokenPipeError:  # the reader has all that it wants, as `head` does
        return 1
    except OptionError as error:
        console.error(str(error))
        return 2
    except StapesError as error:
        console.error(str(error))
    except MemoryError:
        console.error("out of memory; try a smaller --model or --beam-size")
    except OSError as error:
        console.error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        console.error(f"a bug in stapes: {type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)")
    return 1
