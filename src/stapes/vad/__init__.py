"""Voice activity detection (VAD): where a recording may hold speech, found before the model runs."""

from stapes.options import Options
from stapes.vad.energy import EnergyDetector
from stapes.vad.regions import Detector, Stretch

__all__ = ["Detector", "Stretch", "check_detector", "make_detector"]


def check_detector(options: Options) -> None:
    """Fail now if the detector is not installed, and not once for each recording."""
    make_detector(options, 0)


def make_detector(options: Options, first_sample: int) -> Detector | None:
    if options.vad == "silero":
        from stapes.vad.silero import SileroDetector

        return SileroDetector(first_sample)
    return EnergyDetector(first_sample, options.vad_threshold) if options.vad == "energy" else None
