"""Transcribe the sample on an emulated CPU: `emulated_sample.py save|transcribe FILE`.

Working out tiny's stored padding takes whole windows, and so many minutes there. The host saves it instead.
"""

import pickle
import sys
from pathlib import Path

import stapes
from stapes.engines.native import packing

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT))
from tests.support.sample_text import SAMPLE_WORDS, words  # noqa: E402

action, file = sys.argv[1], Path(sys.argv[2])
if action == "save":
    file.write_bytes(pickle.dumps(stapes.load("tiny").scheduler.engine.padding))
else:
    packing.load_padding = lambda *_: pickle.loads(file.read_bytes())
    model = stapes.load("tiny", threads=1)
    text = model.transcribe(ROOT / "samples" / "hello.wav", language="en", beam_size=1).text
    print(f"{model.kernels}: {text}")
    sys.exit(words(text) != SAMPLE_WORDS)
