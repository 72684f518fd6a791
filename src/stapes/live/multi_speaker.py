"""The live streams of one or several speakers, as one transcript."""

from dataclasses import replace
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from stapes.results import Result, Segment, Word

if TYPE_CHECKING:
    from stapes.live import Event, Live

# A microphone that picks up the loudspeakers gives this share of their words, within this time of them.
_ECHO_SHARE, _ECHO_S = 0.6, 1.0
_REMEMBERED_WORDS = 400


class LiveSpeaker:
    """One speaker's live stream, and its latest words."""

    def __init__(self, name: str | None, live: "Live", is_playback: bool = False) -> None:
        """`is_playback` marks what the computer plays, which a microphone may echo."""
        self.name, self.live, self.is_playback = name, live, is_playback
        self.provisional: tuple[Word, ...] = ()
        self.committed: list[Word] = []
        self.taken, self.taken_s = 0, -1.0
        """How many of its segments are in the transcript, and where they end."""

    def poll(self) -> list["Event"]:
        events = self.live.poll()
        for event in events:
            if event.kind in ("provisional", "committed", "ended"):
                self.provisional = event.words if event.kind == "provisional" else ()
            if event.kind == "committed":
                self.committed = [*self.committed, *event.words][-_REMEMBERED_WORDS:]
        return events


class Conversation:
    """Merges the speakers' sentences in order of time, and drops those that are echoes."""

    def __init__(self, speakers: list[LiveSpeaker]) -> None:
        self.speakers = speakers
        self._segments: list[Segment] = []
        self._echoing = False

    def take_sentences(self) -> list[Segment]:
        """Return the sentences that were finished since the last call."""
        new = []
        for speaker in self.speakers:
            segments = speaker.live.so_far().segments[speaker.taken :]
            speaker.taken += len(segments)
            speaker.taken_s = segments[-1].end if segments else speaker.taken_s
            new += [replace(one, speaker=speaker.name) for one in segments if not self._is_echo(one, speaker)]
        new.sort(key=lambda segment: segment.start)
        self._segments += new
        return new

    @property
    def pending_text(self) -> str:
        """Return everyone's words that are in no finished sentence."""
        parts = []
        for speaker in self.speakers:
            words = [
                *(word for word in speaker.committed if word.end > speaker.taken_s),
                *speaker.provisional,
            ]
            if words:
                parts.append(f"{speaker.name}:" * bool(speaker.name) + "".join(word.word for word in words))
        return "  ".join(parts)

    def result(self) -> Result:
        """Return the transcript of the sentences that have been taken so far."""
        results = [speaker.live.so_far() for speaker in self.speakers]
        segments = sorted(self._segments, key=lambda segment: segment.start)
        return replace(
            max(results, key=lambda result: len(result.text)),
            segments=tuple(replace(one, id=number) for number, one in enumerate(segments)),
            duration=max(result.duration for result in results),
            speakers=tuple(speaker.name for speaker in self.speakers if speaker.name),
        )

    def _is_echo(self, segment: Segment, speaker: LiveSpeaker) -> bool:
        played = [
            _letters(word)
            for other in self.speakers
            if other.is_playback and not speaker.is_playback
            for word in (*other.committed, *other.provisional)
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
