"""`stapes doctor`: what this machine has, what works on it, and what to use."""

import json
from collections.abc import Iterator
from typing import Any

import stapes
from stapes.cli import console, process
from stapes.cli.commands import parser_of
from stapes.cli.flags import Parser

JSON_FORMAT_VERSION = 1
_DESCRIPTION = """\
Lists the CPU and the GPUs, runs a small made-up model through each engine on each device,
and recommends one. It downloads nothing, and changes nothing."""
_EXAMPLES = {
    "stapes doctor": "what works, what to install, and what a bug report needs",
    "stapes doctor --json": "for a script",
}


def make_parser() -> Parser:
    parser = Parser("doctor", _EXAMPLES, _DESCRIPTION)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    return parser


def main(argv: list[str]) -> int:
    values = make_parser().parse_flags(argv)
    process.import_library()
    from stapes.cli.settings.report import settings_report
    from stapes.diagnostics.doctor import examine

    report = {"format_version": JSON_FORMAT_VERSION, "stapes": stapes.__version__, **examine()}
    report["settings"] = settings_report(parser_of)
    print(json.dumps(report, indent=2) if values.json else "\n".join(map(console.printable, _lines(report))))
    return int(report["recommendation"] is None)


def _lines(report: dict[str, Any]) -> Iterator[str]:
    cpu, best = report["cpu"], report["recommendation"]
    system = report["system"]
    yield f"stapes {report['stapes']}, Python {system['python']}, {system['os']}"
    yield f"  {', '.join(f'{name} {version}' for name, version in system['packages'].items())}"
    if system["driver_cuda"]:
        yield f"  NVIDIA's driver runs CUDA {system['driver_cuda']}"
    yield ""
    yield f"CPU: {cpu['name']}, {cpu['cores']} usable core{'s' * (cpu['cores'] > 1)}"
    yield f"  features: {' '.join(cpu['features']) or 'none of note'}"
    yield f"  kernels: {cpu['kernels'] or 'none'} (compiled: {', '.join(cpu['kernel_sets']) or 'none'})"
    yield ""
    yield "GPUs:" if report["gpus"] else "GPUs: none found"
    for gpu in report["gpus"]:
        yield from _gpu_lines(gpu)
    yield ""
    yield "Engines, each tested on a small model, by the log-probability of its tokens:"
    yield from console.table([[one["engine"], one["device"], _outcome(one)] for one in report["engines"]])
    yield ""
    yield "Conflicts:" if report["conflicts"] else "Conflicts: none found"
    yield from (f"  {conflict}" for conflict in report["conflicts"])
    yield ""
    yield from _settings_lines(report["settings"])
    yield ""
    if best is None:
        yield "No engine works here."
        return
    yield "Recommended: the model {model} on the {engine} engine ({format}), on {device}".format(**best)
    yield f"  {best['command']}"
    if best["install"]:
        yield f"The GPU would be faster: {best['install']}"


def _settings_lines(report: dict[str, Any]) -> Iterator[str]:
    absent = "" if report["file_exists"] else ", which does not exist"
    yield f"Settings: {report['file']}{absent}" if report["file"] else "Settings: no file is read"
    rows = [
        [f"[{one['command']}] " * bool(one["command"]) + f"{one['key']} = {one['value']}", one["origin"]]
        for one in report["settings"]
    ]
    yield from console.table(rows)
    yield from (f"  wrong: {problem}" for problem in report["problems"])


def _gpu_lines(gpu: dict[str, Any]) -> Iterator[str]:
    sizes = {"of memory": gpu["total_bytes"], "free": gpu["free_bytes"]}
    facts = [gpu["vendor"], "discrete" if gpu["discrete"] else "integrated"]
    if gpu["compute_capability"]:
        facts.append(f"compute capability {gpu['compute_capability']}")
    facts += [f"{console.size(size)} {what}" for what, size in sizes.items() if size is not None]
    yield f"  {gpu['device']}  {gpu['name']} ({', '.join(facts)})"
    if rocm := gpu.get("rocm"):
        yield (
            f"    target {rocm['gfx_target'] or 'unknown'}, ROCm {rocm['version'] or 'not found'}, "
            f"{'access' if rocm['kfd_access'] else 'no access'} to /dev/kfd"
        )
        if rocm["override_needed"] or rocm["override_set"]:
            needed, value = rocm["override_needed"] or "none", rocm["override_set"] or "not set"
            yield f"    HSA_OVERRIDE_GFX_VERSION: needs {needed}, and is {value}"
    if gpu["trouble"]:
        yield f"    {gpu['trouble']}"


def _outcome(test: dict[str, Any]) -> str:
    off = "" if test["difference"] is None else f" ({test['difference']:.4f} from NumPy's)"
    if test["status"] == "ok":
        return f"ok in {test['precision']}{off}" + (f", with {test['provider']}" if test["provider"] else "")
    return f"{test['status']}: {test['error'] or test['install']}{off}"
