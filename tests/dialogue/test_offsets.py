"""Files whose recorders were not started together are lined up by a voice that both heard."""

import numpy as np
import pytest

from stapes.errors import StapesWarning
from tests.dialogue.test_tracks import read
from tests.support.media import talk, through_a_room

pytestmark = pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")

RATE = 16000
ANN, BOB = talk(40, (1, 12), (25, 31), seed=1), talk(40, (13, 24), (32, 39), seed=2)
ROOM = [(own + through_a_room(other, -15, 0)).astype(np.float32) for own, other in ((ANN, BOB), (BOB, ANN))]


@pytest.mark.parametrize(
    ("late", "delay_s", "start", "end"),
    [(1, 0.5, 0, None), (0, 5, 0, None), (1, 5, 2, 9), (1, 5, 20, None), (1, 5, 1, 3)],
)
def test_a_file_that_began_late_is_put_on_the_earlier_ones_clock(late, delay_s, start, end):
    files, wanted = [*ROOM], np.stack(ROOM)
    files[late] = files[late][round(delay_s * RATE) :]
    wanted[late, : round(delay_s * RATE)] = 0
    with pytest.warns(StapesWarning, match=f"began {delay_s:.2f} s after"):
        samples = read(*files, start=start, end=end)[1]
    wanted = wanted[:, start * RATE : end and end * RATE]
    np.testing.assert_allclose(samples[:, :-1], wanted[:, :-1], atol=1e-6)


@pytest.mark.parametrize(
    "files",
    [(ANN, BOB), ROOM, (ANN, (BOB + through_a_room(ANN, -15, 0.6)).astype(np.float32))],
    ids=["no shared sound", "in step", "a loudspeaker's echo"],
)
def test_other_files_stay_where_they_are(files):
    np.testing.assert_allclose(read(*files)[1], files, atol=1e-6)
