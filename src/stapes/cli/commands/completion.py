"""`stapes completion`: the script with which a shell asks stapes what could come next."""

from stapes.cli.flags import Parser
from stapes.errors import OptionError

SHELLS = ("bash", "zsh", "fish", "powershell")
_EXAMPLES = {
    "stapes completion bash > ~/.stapes.bash": "source that in ~/.bashrc",
    "stapes completion zsh > ~/.stapes.zsh": "in ~/.zshrc, after compinit",
    "stapes completion fish > ~/.config/fish/completions/stapes.fish": "fish finds it there",
}


def make_parser() -> Parser:
    description = "Prints a script that makes Tab complete commands, flags, models, languages and files."
    return Parser("completion", _EXAMPLES, description, operands="|".join(SHELLS))


def main(argv: list[str]) -> int:
    _, words = make_parser().parse(argv)
    if len(words) != 1 or words[0] not in SHELLS:
        raise OptionError(f"completion takes one of {', '.join(SHELLS)}; try stapes completion bash")
    from argcomplete import shellcode

    print(shellcode(["stapes"], use_defaults=False, shell=words[0]))
    return 0
