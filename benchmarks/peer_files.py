"""Run faster-whisper on files, in its own environment: `peer_files.py MODEL THREADS OPTIONS FILE...`.

Prints a line of JSON for each file. With `"first": true` in the options it stops at the first segment.
"""

import json
import sys
import time
from itertools import islice

from faster_whisper import WhisperModel
from worker import peak_mb


def main(folder: str, threads: str, settings: str, *files: str) -> None:
    model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=int(threads))
    options = json.loads(settings)
    most = 1 if options.pop("first", False) else None
    for file in files:
        started = time.process_time()
        segments = list(islice(model.transcribe(file, **options)[0], most))
        result = {
            "text": "".join(segment.text for segment in segments).strip(),
            "words": [(word.word, word.start) for segment in segments for word in segment.words or ()],
            "cpu_s": time.process_time() - started,
            "peak_mb": peak_mb(),
        }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
