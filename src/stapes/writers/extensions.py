"""Names that promise another kind of file than the one that would be written."""

from pathlib import PurePath

from stapes.errors import OptionError
from stapes.util.media_suffixes import MEDIA_SUFFIXES

# By kind: its extensions, and the nearest format that stapes writes.
_BINARY = {
    "audio or video": (" ".join(suffix[1:] for suffix in MEDIA_SUFFIXES), "srt"),
    "PDF": ("pdf", "docx"),
    "that kind of document": ("doc docm dot dotx odt pages epub mobi wpd xps ppt pptx odp key", "docx"),
    "spreadsheets": ("xls xlsx xlsm xlsb ods numbers parquet sqlite", "tsv"),
    "archives": ("zip 7z rar tar gz tgz bz2 xz zst iso dmg", "txt"),
    "images": ("png jpg jpeg gif webp bmp tif tiff heic", "txt"),
    "models": ("gguf safetensors onnx", "txt"),
}
# These are text, so a format that is asked for may well suit the program that will read it.
_TEXT = {
    "CSV": ("csv", "tsv"),
    "RTF": ("rtf", "docx"),
    "that kind of subtitles": ("ssa sub sbv smi sami ttml dfxp itt scc stl sup lrc", "srt"),
}


def check_extension(name: str, format: str | None) -> None:
    """Raise OptionError if the name ends as a kind of file does that stapes does not write.

    `format` is the one that was asked for, if any.
    """
    extension = PurePath(name).suffix[1:].lower()
    if extension == "docx" and format not in (None, "docx"):
        raise OptionError(f"{name}: Word could not open {format} under that name; leave out `format`")
    for kind, (extensions, nearest) in (_BINARY if format else _BINARY | _TEXT).items():
        if extension in extensions.split():
            instead = PurePath(name).with_suffix(f".{format or nearest}").name
            raise OptionError(f"{name}: stapes does not write {kind}; name a transcript, such as {instead}")
