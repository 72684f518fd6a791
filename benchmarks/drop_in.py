"""Compare the WER and CPU time of faster-whisper and of our adapter for it, on long recordings."""

import time
from types import ModuleType

import corpora
import faster_whisper
from common import argument_parser, positive
from scoring import error_percent, word_score

import stapes
from stapes.compat import faster_whisper as adapter


def measure(
    package: ModuleType, model: str, threads: int, batched: bool, recordings: list[corpora.Recording]
) -> tuple[float, float]:
    transcriber = package.WhisperModel(model, device="cpu", compute_type="int8", cpu_threads=threads)
    if batched:
        transcriber = package.BatchedInferencePipeline(transcriber)
    scores, spent_s = [], 0.0
    for recording in recordings:
        samples, began = recording.samples(), time.process_time()
        text = "".join(segment.text for segment in transcriber.transcribe(samples)[0])
        spent_s += time.process_time() - began
        scores.append(word_score(recording.text, text))
    return error_percent(scores), spent_s


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--recordings", type=positive, default=6, metavar="N", help="default: 6")
    arguments = parser.parse_args()
    fitting = [
        one for one in corpora.long(arguments.speech) if one.language == "en" and 60 < one.duration_s < 240
    ]
    recordings = corpora.spread(fitting, arguments.recordings)
    print(f"{len(recordings)} recordings, {sum(one.duration_s for one in recordings) / 60:.1f} minutes")
    for model in arguments.models:
        folder = arguments.cache / f"drop-in-{model}"
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            stapes.convert(model, folder, to="ctranslate2")
        for batched in (False, True):
            for package in (faster_whisper, adapter):
                error, spent_s = measure(package, str(folder), arguments.threads, batched, recordings)
                kind = "batched" if batched else "plain"
                print(
                    f"{model} {kind} {package.__name__}: {error:.2f}% word error, {spent_s:.1f} s", flush=True
                )


if __name__ == "__main__":
    main()
