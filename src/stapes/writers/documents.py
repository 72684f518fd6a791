"""Documents in Markdown and HTML. Each is written at the end, as it opens with its length and speakers."""

from html import escape

from stapes.results import Result, Segment
from stapes.util.scripts import is_right_to_left
from stapes.writers import escaping
from stapes.writers.formats import Writer
from stapes.writers.options import FormatOptions
from stapes.writers.paragraphs import Paragraph, make_document

_HUES = (215, 20, 150, 290, 50, 340, 185, 100)
_STYLE = """\
:root { color-scheme: light dark; --faint: #666; --lightness: 33%; }
@media (prefers-color-scheme: dark) { :root { --faint: #aaa; --lightness: 72%; } }
body { max-width: 46rem; margin: 2.5rem auto; padding: 0 1rem; overflow-wrap: anywhere;
  font: 1.0625rem/1.6 system-ui, sans-serif; }
h1 { margin: 0; line-height: 1.2; }
header p { margin: .4rem 0 2rem; color: var(--faint); }
main p { margin: 0 0 1rem; padding-inline-start: 5.25rem; }
main a { display: inline-block; width: 5.25rem; margin-inline-start: -5.25rem; color: var(--faint);
  font-size: .85em; font-variant-numeric: tabular-nums; text-decoration: none; }
main a:hover { text-decoration: underline; }
b { color: hsl(var(--hue) 65% var(--lightness)); }
:target { background: #8882; }
@media (max-width: 32rem) { main p { padding: 0; } main a { display: block; margin: 0; } }
@media print { body { max-width: none; margin: 0; font-size: 11pt; } }
"""


class _DocumentWriter(Writer):
    def __init__(self, options: FormatOptions) -> None:
        self._options = options

    def add(self, segment: Segment) -> str:
        return ""


class MarkdownWriter(_DocumentWriter):
    def end(self, result: Result) -> str:
        document = make_document(result, self._options)
        blocks = [f"# {escaping.for_markdown(document.title)}", escaping.for_markdown(document.summary)]
        for paragraph in document.paragraphs:
            # The time comes first, so that no text begins a line, where it could open a list or a quote.
            name = f" **{escaping.for_markdown(paragraph.name)}:**" if paragraph.name else ""
            blocks.append(f"`{paragraph.time}`{name} {escaping.for_markdown(paragraph.text)}")
        return "\n\n".join(blocks) + "\n"


class HtmlWriter(_DocumentWriter):
    """Writes one file with no scripts, which asks for nothing from anywhere."""

    def end(self, result: Result) -> str:
        document = make_document(result, self._options)
        names = dict.fromkeys(paragraph.name for paragraph in document.paragraphs if paragraph.name)
        hues = {name: _HUES[number % len(_HUES)] for number, name in enumerate(names)}
        is_reversed = is_right_to_left("".join(paragraph.text for paragraph in document.paragraphs))
        lines = [
            "<!DOCTYPE html>",
            f"<html{_attributes(document.language, is_reversed, None, False)}>",
            "<head>",
            '<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(document.title, False)}</title>",
            f"<style>\n{_STYLE}</style>",
            "</head>",
            "<body>",
            f"<header><h1><bdi>{escape(document.title, False)}</bdi></h1>",
            f"<p><bdi>{escape(document.summary, False)}</bdi></p></header>",
            "<main>",
        ]
        for number, one in enumerate(document.paragraphs, 1):
            attributes = _attributes(one.language, one.is_right_to_left, document.language, is_reversed)
            lines.append(f'<p id="p{number}"{attributes}>{_content(one, number, hues)}</p>')
        return "\n".join([*lines, "</main>", "</body>", "</html>", ""])


def _content(paragraph: Paragraph, number: int, hues: dict[str, int]) -> str:
    name = paragraph.name and (
        f'<b style="--hue: {hues[paragraph.name]}"><bdi>{escape(paragraph.name, False)}</bdi>:</b> '
    )
    return f'<a href="#p{number}">{paragraph.time} </a>{name or ""}{escape(paragraph.text, False)}'


def _attributes(language: str | None, is_reversed: bool, outer_language: str | None, outer: bool) -> str:
    """Return an element's language and direction, where they are not those around it."""
    text = f' lang="{escape(language)}"' if language and language != outer_language else ""
    return text + f' dir="{"rtl" if is_reversed else "ltr"}"' * (is_reversed != outer)
