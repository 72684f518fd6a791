"""Removes crosstalk (microphone bleed): each voice's leak into the other speakers' tracks.

For each pair of tracks it takes the steps of an acoustic echo canceller: delay estimation, a linear filter,
residual echo suppression and comfort noise. It runs before the speech detector.
"""

from itertools import permutations

import numpy as np

from stapes.audio.chunks import Samples
from stapes.dialogue import spectra
from stapes.dialogue.delay_estimation import DelayEstimator, phat
from stapes.dialogue.echo import CANCELLED_BANDS, CANCELLED_BINS, EchoPath
from stapes.dialogue.spectra import HOP, Mask, Powers, Spectrum, band_powers, by_bin, dilate, level

# About 30 s are cleaned at a time, with 1.5 s before them for the echoes and 4 s after them to learn from.
_CHUNK, _BEFORE, _AFTER = 960 * HOP, 48 * HOP, 128 * HOP
_ROUNDS = 3
_LOUD_RANGE, _ABOVE_NOISE = 300.0, 10.0  # ratios of power: 25 dB and 10 dB
_MIN_SURVIVING = 0.1
_PEAK_DECAY = 0.8
_LAG_TOLERANCE = 2
# A frame is the track's own if this share of its power lies in bands that far outdo the leak.
_OWN_SHARE, _OWN_MARGIN = 0.5, 10.0
_MIN_OWN_FRAMES, _OWN_PADDING_FRAMES = 5, 3
_MIN_KEPT = 0.01
# The speech detector follows the floor, so in digital silence it would take any trace of a leak for speech.
_DITHER = 1e-3  # of the track's loudest 32 ms

_Pair = tuple[int, int]
"""The source's track and the target's."""


class CrosstalkCanceller:
    """Takes blocks of (tracks, n), and returns them with each voice only in its own track.

    A track with no leak is not touched.
    """

    def __init__(self) -> None:
        self._model: _CrosstalkModel | None = None
        self._held: list[Samples] = []
        self._returned = 0
        """How many of the held samples have been returned already."""

    def feed(self, block: Samples) -> list[Samples]:
        self._model = self._model or _CrosstalkModel(len(block))
        self._held.append(block)
        cleaned = []
        while sum(part.shape[1] for part in self._held) >= (end := self._returned + _CHUNK) + _AFTER:
            samples = np.hstack(self._held)
            cleaned.append(self._model.clean(samples[:, : end + _AFTER])[:, self._returned : end])
            self._held, self._returned = [samples[:, end - _BEFORE :]], _BEFORE
        return cleaned

    def finish(self) -> list[Samples]:
        return [self._model.clean(np.hstack(self._held))[:, self._returned :]] if self._model else []


class _TrackChunk:
    """Holds one chunk of a track while the leaks are taken out of it."""

    def __init__(self, samples: Samples, earlier_peak: float) -> None:
        self.spectrum = spectra.stft(samples)
        self.bands = self._recorded = band_powers(self.spectrum)
        self.own: Mask = np.ones(self.spectrum.shape[1], bool)
        """The frames in which the track's own speaker may be talking."""
        self.cancelled: dict[int, Spectrum] = {}
        self.residual_echoes: dict[int, Powers] = {}
        self.phat, self.recorded_level = phat(self.spectrum), level(self.bands)
        self._earlier_peak = earlier_peak

    @property
    def peak(self) -> float:
        return max(_PEAK_DECAY * self._earlier_peak, float((level(self.bands) * self.own).max()))

    def loud(self) -> Mask:
        """Return the frames in which the track's own voice is loud enough to learn its leaks from."""
        levels = level(self.bands)
        least = max(self.peak / _LOUD_RANGE, _ABOVE_NOISE * float(np.quantile(levels, 0.05)))
        # What is left when most of a frame was cancelled may be a trace of the leak.
        return self.own & (levels > least) & (levels > _MIN_SURVIVING * self.recorded_level)

    def remove(self, number: int, source: "_TrackChunk", echo: EchoPath, learn: bool) -> None:
        """Subtract the echo of `source`, which is track `number`, in place of any earlier estimate of it."""
        # The source's own moments alone, or what leaked into it from this track would come back.
        voice, loud = source.spectrum[:CANCELLED_BINS] * source.own, source.loud()
        error = self.spectrum[:CANCELLED_BINS]
        uncancelled = error + self.cancelled.get(number, 0)
        if learn:
            echo.fit(voice, uncancelled, error, loud)
        self.cancelled[number] = echo.predict(voice)
        error[:] = uncancelled - self.cancelled[number]
        self.bands = band_powers(self.spectrum)
        self.residual_echoes[number] = echo.residual_echo(
            source.bands * source.own, level(band_powers(uncancelled)), self.bands, loud
        )
        self.own = self._own_frames()

    def suppressed(self) -> Spectrum:
        """Return the spectrum less its residual echo, with comfort noise where its speaker is silent."""
        residual_echo, noise = self._residual_echo(), self._noise()
        kept = np.maximum(self.bands - 2 * residual_echo, np.maximum(_MIN_KEPT * self.bands, noise))
        # A filter that no longer fits the room must not add a voice.
        kept = np.minimum(kept, np.minimum(self.bands, 2 * self._recorded))
        spectrum = self.spectrum * by_bin(np.sqrt(kept / self.bands))
        # Not silence: the speech detector would take that for the floor, and the true noise for speech.
        power = np.minimum(noise, self.bands[:, ~self.own]) / np.diff(spectra.BAND_EDGES)[:, None]
        gaussian = np.random.default_rng(0).standard_normal((len(spectrum), 2 * power.shape[1]), np.float32)
        # Frames with random phases add up to a quarter of their power, and each value of `gaussian` has two.
        spectrum[:, ~self.own] = gaussian.view(np.complex64) * by_bin(np.sqrt(2 * power))
        return np.asarray(spectrum, np.complex64)

    def _residual_echo(self) -> Powers:
        return np.asarray(np.sum(list(self.residual_echoes.values()), axis=0))

    def _noise(self) -> Powers:
        levels = level(self.bands)
        return np.asarray(self.bands[:, levels <= np.quantile(levels, 0.2)].mean(axis=1, keepdims=True))

    def _own_frames(self) -> Mask:
        clear = self.bands * (self.bands > _OWN_MARGIN * self._residual_echo())
        low = slice(CANCELLED_BANDS)  # or the other's "s", which is not cancelled, would hide a vowel
        own = (level(clear) > _OWN_SHARE * level(self.bands)) | (
            level(clear[low]) > _OWN_SHARE * level(self.bands[low])
        )
        half = _MIN_OWN_FRAMES // 2
        return dilate(~dilate(~own, half, half), half + _OWN_PADDING_FRAMES, half + _OWN_PADDING_FRAMES)


class _CrosstalkModel:
    """Holds the delay and the echo path of each pair of tracks, from chunk to chunk."""

    def __init__(self, count: int) -> None:
        self._delay_estimators = {
            (source, target): DelayEstimator() for source, target in permutations(range(count), 2)
        }
        self._echo_paths: dict[_Pair, EchoPath] = {}
        self._peaks = [0.0] * count
        self._loudest_rms = np.zeros(count, np.float32)

    def clean(self, samples: Samples) -> Samples:
        tracks = [_TrackChunk(one, peak) for one, peak in zip(samples, self._peaks, strict=True)]
        for estimator in self._delay_estimators.values():
            estimator.next_chunk()
        for echo in self._echo_paths.values():
            echo.next_chunk()
        for round_number in range(_ROUNDS):
            # The first round shows which sounds are a track's own, which improves the estimates of delay.
            if round_number == 0 or (round_number == 1 and self._echo_paths):
                pairs = self._find_leaks(tracks)
            for source, target in pairs:
                echo = self._echo_paths[source, target]
                tracks[target].remove(source, tracks[source], echo, learn=round_number > 0 or not echo.fitted)
        self._peaks = [track.peak for track in tracks]
        hops = np.pad(samples, ((0, 0), (0, -samples.shape[1] % HOP))).reshape(len(samples), -1, HOP)
        self._loudest_rms = np.maximum(_PEAK_DECAY * self._loudest_rms, hops.std(axis=2).max(axis=1))
        cleaned = samples.copy()
        for row, track in enumerate(tracks):
            if track.residual_echoes:
                dither = np.random.default_rng(1).standard_normal(samples.shape[1], np.float32)
                cleaned[row] = spectra.istft(track.suppressed(), samples.shape[1])
                cleaned[row] += _DITHER * self._loudest_rms[row] * dither
        return cleaned

    def _find_leaks(self, tracks: list[_TrackChunk]) -> list[_Pair]:
        """Return the pairs that leak, the surest first.

        Once a voice has left the wrong track, it cannot be blamed on that track.
        """
        voices = [phat(track.spectrum) if track.cancelled else track.phat for track in tracks]
        levels, louds = [level(track.bands) for track in tracks], [track.loud() for track in tracks]
        costs = {}
        for pair, estimator in self._delay_estimators.items():
            source, target = pair[0], tracks[pair[1]]
            estimator.update(
                voices[source], target.phat, levels[source], target.recorded_level, louds[source]
            )
            if estimate := estimator.estimate:
                costs[pair] = estimate.cost
                if (
                    pair not in self._echo_paths
                    or abs(self._echo_paths[pair].lag - estimate.lag) > _LAG_TOLERANCE
                ):
                    self._echo_paths[pair] = EchoPath(estimate.lag)
        return sorted(costs, key=costs.__getitem__)
