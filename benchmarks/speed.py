"""Time stapes against OpenVINO GenAI, faster-whisper and whisper.cpp, or against Parakeet's runners.

Installs the peers and converts their models on first use. Results are merged into the output file
cell by cell, and a Markdown table and an SVG chart are written beside it.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from chart import chart
from common import HERE, argument_parser, note, positive, read_json, write_json
from peers import Engine, prepare, runs
from race import Race
from report import markdown, shown_time
from rows import ENGINES, ROWS, short_clip

LIMITS = "limits"


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=[*ROWS, LIMITS], default=[*ROWS, LIMITS], help="default: all")
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="default: all")
    add("--clips", type=positive, default=20, metavar="N", help="default: 20; some rows take half")
    add("--rounds", type=positive, metavar="N", help="take the median of N (default: 3 for start, else 1)")
    add(
        "--give-up",
        type=float,
        default=1.2,
        metavar="X",
        help="stop a peer on the long recording at X times the fastest peer's time (default: %(default)s)",
    )
    add("--finish-all", action="store_const", const=None, dest="give_up", help="stop no peer")
    add("--output", type=Path, default=HERE / "results" / "speed.json", help="default: results/speed.json")
    add("--prepare-only", action="store_true", help="only install the peers and convert the models")
    add("--report-only", action="store_true", help="only write the table and the chart again")
    args = parser.parse_args()
    if args.give_up is not None and not args.give_up >= 1:
        parser.error("--give-up below 1 would stop the fastest peer")
    if sys.platform != "linux":
        parser.error("pinning cores and reading peak memory need Linux")
    if args.threads > len(os.sched_getaffinity(0)):
        parser.error(f"there are fewer than {args.threads} cores")
    return args


def save(results: dict[str, Any], output: Path) -> None:
    write_json(output, results)
    output.with_suffix(".md").write_text(markdown(results), encoding="utf-8")
    output.with_suffix(".svg").write_text(chart(results), encoding="utf-8")


def measure_row(
    args: argparse.Namespace,
    results: dict[str, Any],
    name: str,
    model: str,
    engines: dict[str, Engine],
    run: str,
) -> bool:
    row = ROWS[name]
    recordings = row.recordings(args.speech, args.clips)
    workload = {
        "recordings": len(recordings),
        "audio_seconds": round(sum(r.duration_s for r in recordings), 1),
    }
    by_model = results["rows"].setdefault(name, {})
    if by_model.get(model, {}).get("workload") != workload:  # times on other audio cannot be compared
        by_model[model] = {"workload": workload, "cells": {}}
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        (warm_up,) = short_clip(args.speech)
        rounds = args.rounds or row.rounds
        race = Race(row, recordings, warm_up, rounds, args.threads, args.give_up, Path(scratch))
        for label, cell in race.run(engines):
            by_model[model]["cells"][label] = cell | {"run": run}
            save(results, args.output)
            note(f"{name}, {model}, {label}: {shown_time(cell)} {cell.get('failed', '')}")
            passed &= "failed" not in cell
    return passed


def measure_roofline(args: argparse.Namespace, results: dict[str, Any], model: str) -> bool:
    command = [sys.executable, "-m", "stapes", "bench", "--model", model, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        note(f"stapes bench failed on {model}")
        return False
    results[LIMITS][model] = json.loads(done.stdout)
    save(results, args.output)
    return True


def cpu_name() -> str:
    """Return the CPU's name with its family and model, as virtual machines hide the rest of it."""
    info = dict(
        re.findall(r"^(model name|cpu family|model)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    )
    return (
        "{model name} (family {cpu family}, model {model})".format_map(info)
        if len(info) == 3
        else platform.machine()
    )


def main() -> int:
    args = parse_arguments()
    results = read_json(args.output)
    if args.report_only:
        if not results:
            raise SystemExit(f"{args.output} is missing")
        save(results, args.output)
        print(markdown(results))
        return 0

    machine = {"cpu": cpu_name(), "threads": args.threads}
    results = results or {"machine": machine, "rows": {}, LIMITS: {}}
    if results["machine"] != machine:
        raise SystemExit(f"{args.output} was measured with {results['machine']}; name another --output")
    rows = [name for name in args.rows if name in ROWS]
    wanted = {contender.engine for name in rows for contender in ROWS[name].contenders} & set(args.engines)
    engines = {
        model: {name: prepare(name, model, args.cache) for name in sorted(wanted) if runs(name, model)}
        for model in args.models
    }
    if args.prepare_only:
        return 0

    # Every engine inherits these cores, so one that starts more threads than it was asked to gains nothing.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    run = datetime.now(UTC).isoformat(timespec="seconds")
    passed = True
    for model in args.models:
        for name in (name for name in rows if model != "parakeet" or ROWS[name].beam_size == 1):
            passed &= measure_row(args, results, name, model, engines[model], run)
        if LIMITS in args.rows and "stapes" in args.engines:
            passed &= measure_roofline(args, results, model)
    print(markdown(results))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
