"""Commands that add to this installation, for the hints in messages.

stapes is not on PyPI, where its name may be a stranger's, so no command asks an index for it. Arguments are
in double quotes, the only kind that sh, cmd.exe and PowerShell all take.
"""

import json
import os
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

_NOT_QUOTABLE = re.compile(r'["$`!]|%.*%')  # some shell gives these a meaning even within double quotes


def pip(action: str) -> str:
    """Return the command that runs a pip action, such as "install", on this Python and no other."""
    python, found = sys.executable, shutil.which("pip")
    if getattr(sys, "frozen", False) or (found and Path(found).parent == Path(python).parent):
        return f"pip {action}"
    if (_metadata_file("INSTALLER") or "").strip() == "uv":  # its environments have no pip
        return f'uv pip {action.removesuffix(" -y")} --python "{python}"'
    if re.fullmatch(r"[\w.:/\\~+-]+", python):
        return f"{python} -m pip {action}"
    # PowerShell takes a quoted first word for text, and not for a program.
    return f'pip --python "{python}" {action}' if os.name == "nt" else f'"{python}" -m pip {action}'


def install_extra(extra: str) -> str:
    """Return the command that installs an extra from where this copy came, or else the extra's packages."""
    source = _from_origin(extra) or " ".join(f'"{one}"' for one in _requirements(extra))
    return f"{pip('install')} {source}" if source else f'{pip("install")} ".[{extra}]" in a clone of stapes'


def _from_origin(extra: str) -> str | None:
    """Return pip's arguments by the record of PEP 610, unless what it names is gone."""
    try:
        origin = json.loads(_metadata_file("direct_url.json") or "")
        url, folder = origin["url"], origin.get("subdirectory", "")
        if vcs := origin.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    except (ValueError, LookupError, TypeError):
        return None
    if not url.startswith("file:"):
        return _quoted(f"stapes[{extra}] @ {url}" + f"#subdirectory={folder}" * bool(folder))
    parts = urlsplit(url)
    path = Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path), folder)
    argument = _quoted(f"{path}[{extra}]")
    if argument is None or not os.path.exists(path / "pyproject.toml" if "dir_info" in origin else path):  # noqa: PTH110 (it never raises)
        return None
    return f"-e {argument}" if origin.get("dir_info", {}).get("editable") else argument


def _requirements(extra: str) -> list[str]:
    """Return the packages of an extra, and of the extras that it takes in, with their other markers."""
    try:
        lines = metadata.requires("stapes") or []
    except metadata.PackageNotFoundError:
        return []
    found = []
    for line in lines:
        line, count = re.subn(rf"(;| and) *extra == '{extra}'$", "", line.replace('"', "'"))
        if count and (own := re.match(r"stapes\[(.*)\]", line)):
            found += [one for name in own[1].split(",") for one in _requirements(name.strip())]
        elif count:
            found.append(line.strip())
    return [*dict.fromkeys(found)]


def _metadata_file(name: str) -> str | None:
    try:
        return metadata.distribution("stapes").read_text(name)
    except metadata.PackageNotFoundError:
        return None


def _quoted(argument: str) -> str | None:
    return None if _NOT_QUOTABLE.search(argument) else f'"{argument}"'
