"""How errors and warnings read on standard error."""

import subprocess
import sys

import pytest

from stapes.cli import main
from stapes.errors import OptionError
from stapes.util.notices import notify


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("convert", "--force, `beam_size`, `ls -l`"),
        ("align", "`force`, --beam-size, `ls -l`"),
    ],
)
def test_an_argument_is_shown_as_a_flag_only_if_the_command_has_it(command, shown, monkeypatch, capsys):
    def complain(argv):
        notify(message := "`force`, `beam_size`, `ls -l`")
        raise OptionError(message)

    monkeypatch.setattr(f"stapes.cli.commands.{command}.main", complain)
    assert main([command]) == 2
    assert capsys.readouterr().err == f"stapes: warning: {shown}\nstapes: error: {shown}\n"


def test_the_warning_of_another_library_is_one_plain_line():
    program = """
import warnings
from stapes.cli import main
from stapes.cli.commands import completion
completion.main = lambda argv: warnings.warn("two\\nlines")
main(["completion"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stderr == "stapes: warning: two lines\n"
