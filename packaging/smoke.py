"""Fail unless a program transcribes the sample with compiled kernels: `smoke.py PROGRAM [FLAG...]`."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT))
from tests.support.sample_text import SAMPLE_WORDS, words  # noqa: E402

command = [*sys.argv[1:], "--verbose", str(ROOT / "samples" / "hello.wav")]
done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
print(ascii(done.stderr), ascii(done.stdout), sep="\n")
if done.returncode or words(done.stdout) != SAMPLE_WORDS:
    sys.exit("the sample was not transcribed")
if not re.search(r"kernels (avx|neon)", done.stderr):
    sys.exit("it did not run on vector kernels")
