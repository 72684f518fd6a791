"""The `stapes` command: picks the subcommand, and turns whatever goes wrong into one line and a status.

`commands/` has a module for each command. The rest parses (`flags`, `values`, `request`, `settings`,
`completer`), prints (`console`, `progress`, `delivery`, `batch_display`), or sets up the process
(`process`, `loading`).
"""

import contextvars
import os
import sys
from collections.abc import Sequence

from stapes.cli import console, process, settings
from stapes.cli.commands import find_command, parser_of, split_command
from stapes.errors import OptionError, StapesError
from stapes.util import log


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. With no `argv` it is the program, and owns the process."""
    if argv is not None:
        return _run(list(argv))
    if "_ARGCOMPLETE" in os.environ:  # a shell asks what could come next
        from stapes.cli.completer import answer_shell

        answer_shell()
    return process.run_as_program(lambda: _run_as_program(sys.argv[1:]))


def _run_as_program(argv: list[str]) -> int:
    with process.importing():
        find_command(argv)
    return _run(argv)


def _run(argv: list[str]) -> int:
    with console.naming_flags(lambda: find_command(argv)[0].make_parser().flags), console.plain_warnings():
        return contextvars.copy_context().run(_status_of, argv)  # what a command sets ends with it


def _run_command(argv: list[str]) -> int:
    (command, rest), name = find_command(argv), split_command(argv)[0]
    # doctor reports a wrong setting, and goes on.
    if name in ("doctor", "completion") or not (settings.option_variables() or settings.file_to_read()):
        return command.main(rest)
    from stapes.cli.settings.defaults import with_defaults

    with with_defaults(name, rest, parser_of) as words:
        return command.main(words)


def _status_of(argv: list[str]) -> int:
    log.announcer.set(console.say)
    try:
        return _run_command(argv)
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
