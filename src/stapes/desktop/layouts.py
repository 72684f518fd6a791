"""The keyboard layouts of a Wayland desktop, for a program that can only press the keys of a US keyboard."""

import os
import re
import subprocess
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

_LIKE_US = dict.fromkeys(("us", "us+altgr-intl", "us+euro", "us+mac", "au", "ca+eng", "cn", "in+eng"), "")
_LIKE_US |= {"pl": "", "ro": "", "gb": '"@#~\\|', "ie": '"@#~\\|'}
"""The layouts that have their letters where the US has them, each with the signs that it has elsewhere."""
_UNSET = (None, "", "n")  # localectl writes "n/a" or "(unset)"
_TIMEOUT_S = 2


def layout_that_garbles(text: str) -> str | None:
    """Return one of the user's layouts on which a US keyboard's keys would not give this ASCII text."""
    unlike = (one for one in _layouts() if one not in _LIKE_US or set(_LIKE_US[one]) & set(text))
    return next(unlike, None)


def _layouts() -> list[str]:
    """Return the desktop's layouts, or else the system's, as XKB names them: "de" or "us+dvorak"."""
    if "KDE" in os.environ.get("XDG_CURRENT_DESKTOP", ""):
        own = _listed(_kde_settings(), "LayoutList=", "VariantList=")
    else:
        sources = _output("gsettings", "get", "org.gnome.desktop.input-sources", "sources")
        own = re.findall(r"\('xkb', '([^']+)'\)", sources)
    return own or _listed(_output("localectl", "status"), "X11 Layout:", "X11 Variant:")


def _kde_settings() -> str:
    with suppress(OSError):
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        text = (folder / "kxkbrc").read_text(encoding="utf-8", errors="replace")
        return text if "Use=true" in text else ""
    return ""


def _listed(text: str, *keys: str) -> list[str]:
    """Pair the layouts after the first key with the variants after the second."""
    found = (re.search(rf"^\s*{key} *([\w,-]*)", text, re.MULTILINE) for key in keys)
    pairs = zip_longest(*(one[1].split(",") if one else [] for one in found))
    return [f"{layout}+{variant}" if variant else layout for layout, variant in pairs if layout not in _UNSET]


def _output(*command: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        run = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_S, check=False)
        return run.stdout.decode(errors="replace")
    return ""
