"""Time the contenders of one row on one model, in alternation."""

import re
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from corpora import Recording
from peers import Engine
from processes import EngineError, Reply, Worker, busy_core, run_whole
from rows import BATCHED_AVX2, Contender, Row
from scoring import error_percent, word_score

Cell = dict[str, Any]
"""A contender's result, which has `seconds`, `more_than_seconds` or `failed`."""


@dataclass(frozen=True)
class Race:
    row: Row
    recordings: Sequence[Recording]
    warm_up: Recording
    rounds: int
    threads: int
    give_up: float | None
    """Stop a peer on a long recording at this multiple of the fastest peer's time."""
    scratch: Path

    def run(self, engines: dict[str, Engine]) -> Iterator[tuple[str, Cell]]:
        """Yield the label and cell of each contender whose engine is given, as soon as it is complete."""
        warm_up = self._write(self.warm_up, "warm-up")
        files = [self._write(recording, str(index)) for index, recording in enumerate(self.recordings)]
        with ExitStack() as stack:
            lanes = []
            for contender in self.row.contenders:
                if contender.engine in engines:
                    lane = _Lane(self, contender, engines[contender.engine], stack)
                    try:
                        lane.warm_up(warm_up)
                        lanes.append(lane)
                    except EngineError as error:
                        yield contender.label, {"failed": str(error)}
            turns = files * self.rounds
            for turn, file in enumerate(turns, 1):
                for lane in list(lanes):
                    limit_s = self._limit_s(lane, lanes)
                    try:
                        lane.replies.append(lane.transcribe(file, limit_s))
                    except (TimeoutError, EngineError) as error:
                        lanes.remove(lane)
                        cell = {"failed": str(error)} if str(error) else {"more_than_seconds": limit_s}
                        yield lane.contender.label, cell | {"about": lane.about}
                    else:
                        if turn == len(turns):
                            yield lane.contender.label, self._cell(lane)

    def _limit_s(self, lane: "_Lane", lanes: Sequence["_Lane"]) -> float | None:
        if not self.row.long or self.give_up is None or lane.engine.name == "stapes" or lane.replies:
            return None
        times = [reply.seconds for peer in lanes if peer.engine.name != "stapes" for reply in peer.replies]
        return self.give_up * min(times) if times else None

    def _cell(self, lane: "_Lane") -> Cell:
        count, replies = len(self.recordings), lane.replies
        medians = [statistics.median(reply.seconds for reply in replies[i::count]) for i in range(count)]
        scores = [
            word_score(clip.text, reply.text) for clip, reply in zip(self.recordings, replies, strict=False)
        ]
        return {
            "seconds": statistics.mean(medians),
            "word_error_percent": error_percent(scores),
            "peak_mb": max(reply.peak_mb for reply in replies),
            "segments": replies[0].segments,
            "every_call_seconds": [round(reply.seconds, 4) for reply in replies],
            "about": lane.about | replies[-1].about,
        }

    def _write(self, recording: Recording, name: str) -> Path:
        if self.row.whole_process:
            return recording.write_wav(self.scratch / f"{name}.wav")
        np.save(path := self.scratch / f"{name}.npy", recording.samples())
        return path


class _Lane:
    """One contender's process and what it has answered."""

    def __init__(self, race: Race, contender: Contender, engine: Engine, stack: ExitStack) -> None:
        self.contender = contender
        self.engine = replace(engine, environment=engine.environment | contender.environment)
        self.replies: list[Reply] = []
        self.about: dict[str, Any] = {}
        self._row = race.row
        self._threads = race.threads * contender.thread_factor
        self._stack = stack
        self._worker: Worker | None = None

    def warm_up(self, file: Path) -> None:
        """Fill the caches on disk (packed weights, compiled graphs), then those in the process."""
        if self.contender == BATCHED_AVX2:
            self.about["instructions"] = _confirm_avx2(self.engine, self._threads, file)
        if not self._row.whole_process:
            self._worker = self._stack.enter_context(Worker(self.engine, self._threads))
        self.about |= self.transcribe(file, None).about

    def transcribe(self, file: Path, limit_s: float | None) -> Reply:
        with busy_core() if self.contender.busy_core else nullcontext():
            if self._worker is None:
                return run_whole(self.engine, self._threads, file)
            return self._worker.transcribe(
                file, language="en", beam_size=self._row.beam_size, timestamps=self._row.long, limit_s=limit_s
            )


def _confirm_avx2(engine: Engine, threads: int, file: Path) -> list[str]:
    """Have CTranslate2 and its matrix libraries say what they use, in a process that is not timed."""
    verbose = dict.fromkeys(("CT2_VERBOSE", "ONEDNN_VERBOSE", "MKL_VERBOSE"), "1")
    with Worker(replace(engine, environment=engine.environment | verbose), threads) as worker:
        worker.transcribe(file, language="en", beam_size=1)
        log = worker.log()
    reported = re.findall(r"Selected ISA: .*|onednn_verbose.*,isa:.*|MKL_VERBOSE (?:oneMKL|Intel).*", log)
    if len(reported) < 2 or not all("AVX2" in line for line in reported):
        raise EngineError(f"CTranslate2 and its matrix library are not both held to AVX2: {reported}")
    return reported + re.findall(r"GEMM_S8 backend: \w+", log)
