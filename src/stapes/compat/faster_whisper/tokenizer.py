"""Private names in faster-whisper, which programs read all the same."""

from stapes.languages import LANGUAGES

_LANGUAGE_CODES = tuple(sorted(LANGUAGES, key=lambda code: (code == "yue", code)))
_TASKS = ("transcribe", "translate")
