"""Taking each voice out of the other speakers' tracks, before the speech detector hears them."""

from itertools import permutations

import numpy as np

from stapes.audio.pieces import Samples
from stapes.dialogue import spectra
from stapes.dialogue.delay_estimation import DelayEstimator, phases
from stapes.dialogue.echo import CANCELLED_BANDS, CANCELLED_BINS, Echo
from stapes.dialogue.spectra import HOP, Mask, Powers, Spectrum, band_powers, by_bin, level, widen

# About 30 s are cleaned at a time, with 1.5 s before them for the echoes and 4 s after them to learn from.
_STRETCH, _BEFORE, _AFTER = 960 * HOP, 48 * HOP, 128 * HOP
_ROUNDS = 3
_LOUD_RANGE, _ABOVE_NOISE = 300.0, 10.0  # ratios of power: 25 dB and 10 dB
_LEAST_SURVIVING = 0.1
_PEAK_MEMORY = 0.8
_LAG_TOLERANCE = 2
# A frame is the track's own if this share of its power lies in bands that far outdo the leak.
_OWN_SHARE, _OWN_MARGIN = 0.5, 10.0
_SHORTEST_OWN, _OWN_PADDING = 5, 3  # frames
_LEAST_KEPT = 0.01
# The speech detector follows the floor, so in digital silence it would take any trace of a leak for speech.
_DITHER = 1e-3  # of the track's loudest 32 ms

_Pair = tuple[int, int]
"""The source's track and the target's."""


class CrosstalkCanceller:
    """Takes blocks of (tracks, n), and gives them with each voice only in its own track.

    A track with no leak is not touched.
    """

    def __init__(self) -> None:
        self._room: _Room | None = None
        self._held: list[Samples] = []
        self._given = 0
        """How much of what is held has been given already."""

    def feed(self, block: Samples) -> list[Samples]:
        self._room = self._room or _Room(len(block))
        self._held.append(block)
        cleaned = []
        while sum(part.shape[1] for part in self._held) >= (end := self._given + _STRETCH) + _AFTER:
            samples = np.hstack(self._held)
            cleaned.append(self._room.clean(samples[:, : end + _AFTER])[:, self._given : end])
            self._held, self._given = [samples[:, end - _BEFORE :]], _BEFORE
        return cleaned

    def finish(self) -> list[Samples]:
        return [self._room.clean(np.hstack(self._held))[:, self._given :]] if self._room else []


class _Track:
    """One stretch of a track, as the leaks are taken out of it."""

    def __init__(self, samples: Samples, earlier_peak: float) -> None:
        self.spectrum = spectra.analyse(samples)
        self.bands = self._recorded = band_powers(self.spectrum)
        self.own: Mask = np.ones(self.spectrum.shape[1], bool)
        self.cancelled: dict[int, Spectrum] = {}
        self.leftovers: dict[int, Powers] = {}
        self.phases, self.recorded_level = phases(self.spectrum), level(self.bands)
        self._earlier_peak = earlier_peak

    @property
    def peak(self) -> float:
        return max(_PEAK_MEMORY * self._earlier_peak, float((level(self.bands) * self.own).max()))

    def loud(self) -> Mask:
        levels = level(self.bands)
        least = max(self.peak / _LOUD_RANGE, _ABOVE_NOISE * float(np.quantile(levels, 0.05)))
        # What is left when most of a frame was cancelled may be a trace of the leak.
        return self.own & (levels > least) & (levels > _LEAST_SURVIVING * self.recorded_level)

    def remove(self, number: int, source: "_Track", echo: Echo, learn: bool) -> None:
        # The source's own moments alone, or what leaked into it from this track would come back.
        voice, loud = source.spectrum[:CANCELLED_BINS] * source.own, source.loud()
        rest = self.spectrum[:CANCELLED_BINS]
        heard = rest + self.cancelled.get(number, 0)
        if learn:
            echo.fit(voice, heard, rest, loud)
        self.cancelled[number] = echo.predict(voice)
        rest[:] = heard - self.cancelled[number]
        self.bands = band_powers(self.spectrum)
        self.leftovers[number] = echo.leftover(
            source.bands * source.own, level(band_powers(heard)), self.bands, loud
        )
        self.own = self._own_frames()

    def suppressed(self) -> Spectrum:
        leftover, noise = self._leftover(), self._noise()
        kept = np.maximum(self.bands - 2 * leftover, np.maximum(_LEAST_KEPT * self.bands, noise))
        # A filter that no longer fits the room must not add a voice.
        kept = np.minimum(kept, np.minimum(self.bands, 2 * self._recorded))
        spectrum = self.spectrum * by_bin(np.sqrt(kept / self.bands))
        # Not silence: the speech detector would take that for the floor, and the true noise for speech.
        power = np.minimum(noise, self.bands[:, ~self.own]) / np.diff(spectra.BAND_EDGES)[:, None]
        hiss = np.random.default_rng(0).standard_normal((len(spectrum), 2 * power.shape[1]), np.float32)
        # Frames with random phases add up to a quarter of their power, and each value of `hiss` has two.
        spectrum[:, ~self.own] = hiss.view(np.complex64) * by_bin(np.sqrt(2 * power))
        return np.asarray(spectrum, np.complex64)

    def _leftover(self) -> Powers:
        return np.asarray(np.sum(list(self.leftovers.values()), axis=0))

    def _noise(self) -> Powers:
        levels = level(self.bands)
        return np.asarray(self.bands[:, levels <= np.quantile(levels, 0.2)].mean(axis=1, keepdims=True))

    def _own_frames(self) -> Mask:
        clear = self.bands * (self.bands > _OWN_MARGIN * self._leftover())
        low = slice(CANCELLED_BANDS)  # or the other's "s", which is not cancelled, would hide a vowel
        own = (level(clear) > _OWN_SHARE * level(self.bands)) | (
            level(clear[low]) > _OWN_SHARE * level(self.bands[low])
        )
        half = _SHORTEST_OWN // 2
        return widen(~widen(~own, half, half), half + _OWN_PADDING, half + _OWN_PADDING)


class _Room:
    """What has been learnt of the leaks between the tracks."""

    def __init__(self, count: int) -> None:
        self._finders = {
            (source, target): DelayEstimator() for source, target in permutations(range(count), 2)
        }
        self._echoes: dict[_Pair, Echo] = {}
        self._peaks = [0.0] * count
        self._loudest_rms = np.zeros(count, np.float32)

    def clean(self, samples: Samples) -> Samples:
        tracks = [_Track(one, peak) for one, peak in zip(samples, self._peaks, strict=True)]
        for finder in self._finders.values():
            finder.next_stretch()
        for echo in self._echoes.values():
            echo.next_stretch()
        for turn in range(_ROUNDS):
            # The first round shows which sounds are a track's own, and so gives the finders a better view.
            if turn == 0 or (turn == 1 and self._echoes):
                pairs = self._find(tracks)
            for source, target in pairs:
                echo = self._echoes[source, target]
                tracks[target].remove(source, tracks[source], echo, learn=turn > 0 or not echo.fitted)
        self._peaks = [track.peak for track in tracks]
        hops = np.pad(samples, ((0, 0), (0, -samples.shape[1] % HOP))).reshape(len(samples), -1, HOP)
        self._loudest_rms = np.maximum(_PEAK_MEMORY * self._loudest_rms, hops.std(axis=2).max(axis=1))
        cleaned = samples.copy()
        for row, track in enumerate(tracks):
            if track.leftovers:
                dither = np.random.default_rng(1).standard_normal(samples.shape[1], np.float32)
                cleaned[row] = spectra.synthesise(track.suppressed(), samples.shape[1])
                cleaned[row] += _DITHER * self._loudest_rms[row] * dither
        return cleaned

    def _find(self, tracks: list[_Track]) -> list[_Pair]:
        """The surest first. Once a voice has left the wrong track, it cannot be blamed on that track."""
        voices = [phases(track.spectrum) if track.cancelled else track.phases for track in tracks]
        levels, louds = [level(track.bands) for track in tracks], [track.loud() for track in tracks]
        doubts = {}
        for pair, finder in self._finders.items():
            source, target = pair[0], tracks[pair[1]]
            finder.look(voices[source], target.phases, levels[source], target.recorded_level, louds[source])
            if seen := finder.sighting:
                doubts[pair] = seen.doubt
                if pair not in self._echoes or abs(self._echoes[pair].lag - seen.lag) > _LAG_TOLERANCE:
                    self._echoes[pair] = Echo(seen.lag)
        return sorted(doubts, key=doubts.__getitem__)
