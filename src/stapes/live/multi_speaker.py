"""The live streams of one or several speakers, as one transcript."""

from dataclasses import replace
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from stapes.results import Result, Segment, Word

if TYPE_CHECKING:
    from stapes.live import Event, Live

# A microphone that hears the loudspeakers gives this share of their words, within this time of them.
_ECHO_SHARE, _ECHO_S = 0.6, 1.0
_REMEMBERED_WORDS = 400


class Speaker:
    def __init__(self, name: str | None, live: "Live", played: bool = False) -> None:
        """`played` says that this is what the computer plays."""
        self.name, self.live, self.played = name, live, played
        self.guess: tuple[Word, ...] = ()
        self.committed: list[Word] = []
        """The latest words."""
        self.given, self.given_s = 0, -1.0
        """How many of its segments are in the transcript, and where they end."""

    def poll(self) -> list["Event"]:
        events = self.live.poll()
        for event in events:
            if event.kind in ("provisional", "committed", "ended"):
                self.guess = event.words if event.kind == "provisional" else ()
            if event.kind == "committed":
                self.committed = [*self.committed, *event.words][-_REMEMBERED_WORDS:]
        return events


class Conversation:
    def __init__(self, speakers: list[Speaker]) -> None:
        self.speakers = speakers
        self._segments: list[Segment] = []
        self._echoing = False

    def take_sentences(self) -> list[Segment]:
        """Those that were finished since the last call."""
        new = []
        for speaker in self.speakers:
            segments = speaker.live.so_far().segments[speaker.given :]
            speaker.given += len(segments)
            speaker.given_s = segments[-1].end if segments else speaker.given_s
            new += [replace(one, speaker=speaker.name) for one in segments if not self._is_echo(one, speaker)]
        new.sort(key=lambda segment: segment.start)
        self._segments += new
        return new

    @property
    def guess(self) -> str:
        """Everyone's words that are in no finished sentence."""
        parts = []
        for speaker in self.speakers:
            words = [*(word for word in speaker.committed if word.end > speaker.given_s), *speaker.guess]
            if words:
                parts.append(f"{speaker.name}:" * bool(speaker.name) + "".join(word.word for word in words))
        return "  ".join(parts)

    def result(self) -> Result:
        """So far."""
        results = [speaker.live.so_far() for speaker in self.speakers]
        segments = sorted(self._segments, key=lambda segment: segment.start)
        return replace(
            max(results, key=lambda result: len(result.text)),
            segments=tuple(replace(one, id=number) for number, one in enumerate(segments)),
            duration=max(result.duration for result in results),
            speakers=tuple(speaker.name for speaker in self.speakers if speaker.name),
        )

    def _is_echo(self, segment: Segment, speaker: Speaker) -> bool:
        played = [
            _letters(word)
            for other in self.speakers
            if other.played and not speaker.played
            for word in (*other.committed, *other.guess)
            if segment.start - _ECHO_S <= word.start <= segment.end + _ECHO_S
        ]
        own = [_letters(word) for word in segment.words or ()]
        shared = sum(run.size for run in SequenceMatcher(None, own, played).get_matching_blocks())
        # Both may well say "thank you, bye" at once, so a short sentence alone proves no echo.
        echo = bool(shared) and shared >= _ECHO_SHARE * len(own) and (self._echoing or shared > 3)
        self._echoing |= echo
        return echo


def _letters(word: Word) -> str:
    return "".join(filter(str.isalnum, word.word.lower()))
