"""Level normalization. Whisper's features follow the gain, and it mistakes very quiet speech for silence."""

from stapes.ops import Floats
from stapes.vad.energy import FRAME, levels_db

_QUIET_PEAK_DB, _USUAL_PEAK_DB = -35.0, -15.0  # of the loudest frame


def at_speaking_level(samples: Floats) -> Floats:
    """Raise very quiet audio to an ordinary level, and return any other as it is."""
    loudest_db = float(levels_db(samples, FRAME).max())
    return samples if loudest_db > _QUIET_PEAK_DB else samples * 10 ** ((_USUAL_PEAK_DB - loudest_db) / 20)
