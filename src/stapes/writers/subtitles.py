"""SRT, WebVTT and ASS: the same cues, spelled in three ways."""

import re
from abc import abstractmethod
from collections.abc import Iterator

from stapes.results import Result, Segment, milliseconds
from stapes.util.notices import notify
from stapes.util.scripts import is_right_to_left
from stapes.writers import escaping
from stapes.writers.cues import CueMaker, SubtitleCue
from stapes.writers.escaping import MARKUP_PLACE
from stapes.writers.formats import Writer
from stapes.writers.offset import warn_if_early
from stapes.writers.options import FormatOptions
from stapes.writers.pacing import Pacer

# Italics, bold and underlining, which all three formats have: as in <i> and </i>, or {\i1} and {\i0}.
_STYLE = re.compile(r"<(/?)([biu])>|\{\\([biu])([01])\}", re.IGNORECASE)
_INNER_TIME = re.compile(r"<[\d:.]+>")
_PLACEMENT = re.compile(r"\{\\an[1-9]\}")
_RIGHT_TO_LEFT_MARK = "\u200f"
# Encoding -1 has libass find each line's direction, without which Arabic's full stops end up on the right.
_ASS_HEADER = """\
[Script Info]
ScriptType: v4.00+
PlayResX: 1920
PlayResY: 1080
WrapStyle: 0
ScaledBorderAndShadow: yes

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, Bold, Italic, \
Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, Alignment, MarginL, \
MarginR, MarginV, Encoding
Style: Default,Arial,60,&H00FFFFFF,&H00FFFFFF,&H00000000,&H80000000,0,0,0,0,100,100,0,0,1,3,1,2,60,60,50,-1

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


class SubtitleWriter(Writer):
    _FORMAT: str
    _TICK_MS = 1

    def __init__(self, options: FormatOptions, *, keeps_cues: bool, whole_words: bool) -> None:
        self._options, self._keeps_cues = options, keeps_cues
        self._cues = CueMaker(options, has_voices=self._FORMAT == "vtt", whole_words=whole_words)
        is_paced = options.max_reading_speed or options.min_cue_gap
        self._pacer = Pacer(options, self._TICK_MS) if is_paced else None
        self._early = 0
        self._lacks_word_times = False
        self._left_out: str | None = None

    def add(self, segment: Segment) -> str:
        if self._keeps_cues and segment.extra:
            from stapes.writers.kept_cues import kept_cue

            if kept := kept_cue(segment):
                return self._entries(self._cues.add_kept(*kept))
        self._lacks_word_times |= bool(segment.text.strip() and not segment.words)
        return self._entries(self._cues.add(segment))

    def end(self, result: Result) -> str:
        text = self._entries(self._cues.finish(result.duration))
        if self._pacer is not None:
            text += "".join(map(self._shown, self._pacer.finish(milliseconds(result.duration))))
        warn_if_early(self._early, "cue")
        if self._left_out:
            notify(f"only italics, bold and underlining are kept, and not the likes of {self._left_out[:40]}")
        if self._options.highlight_words and self._lacks_word_times:
            notify("the transcript has no word times, so `highlight_words` only estimates them")
        return text

    def _entries(self, cues: list[SubtitleCue]) -> str:
        return "".join(map(self._shown, cues if self._pacer is None else self._pacer.add(cues)))

    def _shown(self, cue: SubtitleCue) -> str:
        entries, offset_ms = [], self._options.offset_ms
        self._early += cue.start_ms + offset_ms < 0
        if cue.settings and cue.source != self._FORMAT:
            self._left_out, cue = self._left_out or cue.settings, cue._replace(settings="")
        for one in _highlighted(cue, self._TICK_MS) if self._options.highlight_words else [cue]:
            start_ms = max(0, one.start_ms + offset_ms)
            start_ms, end_ms = (ms - ms % self._TICK_MS for ms in (start_ms, one.end_ms + offset_ms))
            tags = (self._tag(tag, cue.source) for tag in one.markup)
            text = escaping.with_markup(self._escaped(one.text), tags)
            entries.append(self._entry(one, start_ms, max(end_ms, start_ms + self._TICK_MS), text))
        return "".join(entries)

    def _tag(self, tag: str, source: str | None) -> str:
        """Return the markup of a cue that came from `source`, as far as this format has it."""
        if source == self._FORMAT and not (self._options.offset_ms and _INNER_TIME.fullmatch(tag)):
            return tag
        if style := _STYLE.fullmatch(tag):
            return self._style((style[2] or style[3]).lower(), not style[1] and style[4] != "0")
        if self._FORMAT == "ass" and _PLACEMENT.fullmatch(tag):
            return tag
        self._left_out = self._left_out or tag
        return ""

    def _style(self, letter: str, is_on: bool) -> str:
        return f"<{letter}>" if is_on else f"</{letter}>"

    @abstractmethod
    def _escaped(self, text: str) -> str: ...

    @abstractmethod
    def _entry(self, cue: SubtitleCue, start_ms: int, end_ms: int, text: str) -> str: ...


class SrtWriter(SubtitleWriter):
    _FORMAT = "srt"
    _written = 0

    def _escaped(self, text: str) -> str:
        return escaping.for_srt(text)

    def _entry(self, cue: SubtitleCue, start_ms: int, end_ms: int, text: str) -> str:
        self._written += 1
        return f"{self._written}\n{_times(start_ms, end_ms, ',', cue.settings)}\n{text}\n\n"


class VttWriter(SubtitleWriter):
    _FORMAT = "vtt"

    def begin(self) -> str:
        return "WEBVTT\n\n"

    def _escaped(self, text: str) -> str:
        return escaping.for_vtt(text)

    def _entry(self, cue: SubtitleCue, start_ms: int, end_ms: int, text: str) -> str:
        name = escaping.for_vtt(escaping.one_line(cue.voice or ""))
        voice = f"<v {name}>" if name else ""
        return f"{_times(start_ms, end_ms, '.', cue.settings)}\n{voice}{text}\n\n"


class AssWriter(SubtitleWriter):
    _FORMAT = "ass"
    _TICK_MS = 10

    def begin(self) -> str:
        return _ASS_HEADER

    def _style(self, letter: str, is_on: bool) -> str:
        return f"{{\\{letter}{is_on:d}}}"

    def _escaped(self, text: str) -> str:
        if is_right_to_left(text):  # libass goes by a line's first letter, which may be a foreign name's
            text = re.sub(r"(?m)^(?=\W*[A-Za-z])", _RIGHT_TO_LEFT_MARK, text)
        return escaping.for_ass(text)

    def _entry(self, cue: SubtitleCue, start_ms: int, end_ms: int, text: str) -> str:
        start, end = (timestamp(ms, ".").removeprefix("0")[:-1] for ms in (start_ms, end_ms))
        name = escaping.one_line(cue.speaker or "").replace(",", "，")  # a comma would end the field
        return f"Dialogue: 0,{start},{end},Default,{name},0,0,0,,{text}\n"


WRITERS: dict[str, type[SubtitleWriter]] = {"srt": SrtWriter, "vtt": VttWriter, "ass": AssWriter}


def _highlighted(cue: SubtitleCue, least_ms: int) -> Iterator[SubtitleCue]:
    """Yield the cue once for each word, with that underlined, and plain for the times between words."""
    clock_ms, first = cue.start_ms, None
    for begin, stop, start_ms, end_ms in cue.words:
        first = begin if first is None else first  # a word that takes no time is underlined with the next
        start_ms, end_ms = max(start_ms, clock_ms), min(end_ms, cue.end_ms)
        if end_ms - start_ms < least_ms:
            continue
        if start_ms - clock_ms >= least_ms:
            yield cue._replace(start_ms=clock_ms, end_ms=start_ms)
            clock_ms = start_ms
        text = MARKUP_PLACE.join((cue.text[:first], cue.text[first:stop], cue.text[stop:]))
        yield cue._replace(start_ms=clock_ms, end_ms=end_ms, text=text, markup=("<u>", "</u>"))
        clock_ms, first = end_ms, None
    if cue.end_ms - clock_ms >= least_ms or clock_ms == cue.start_ms:
        yield cue._replace(start_ms=clock_ms)


def _times(start_ms: int, end_ms: int, decimal_mark: str, settings: str) -> str:
    return f"{timestamp(start_ms, decimal_mark)} --> {timestamp(end_ms, decimal_mark)} {settings}".rstrip()


def timestamp(ms: int, decimal_mark: str) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_mark}{ms % 1000:03}"
