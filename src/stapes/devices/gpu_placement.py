"""Which GPU a model runs on and with which engine, or why on none."""

import sys
from collections.abc import Callable, Iterable

from stapes import hardware
from stapes.devices import bench_cache
from stapes.devices.candidates import ONLY_BY_NAME, PREFERENCE, Candidate, candidates_for, easiest_to_install
from stapes.devices.cpu_placement import on_cpu
from stapes.devices.request import ONLY_ONNX, ModelRequest, Placement, check_precision
from stapes.errors import ModelError, OptionError, StapesError
from stapes.hardware import Gpu
from stapes.hardware.gpu import VENDOR_NAMES
from stapes.model.dims import Dims
from stapes.options import LoadOptions
from stapes.util.notices import notify

Failures = dict[Candidate, StapesError]


def fastest(request: ModelRequest, gpus: list[Gpu]) -> Placement:
    """Place a model for `auto`: on a discrete GPU, an integrated one measured faster, or else the CPU."""
    if not request.abilities.runs_on_gpus:
        return _beside_idle(request, gpus)
    candidates = worth_trying(gpus, request.options, lambda: request.dims)
    if any(candidate.is_installed for candidate in candidates):
        candidates = worth_trying(gpus := _ask_drivers(gpus), request.options, lambda: request.dims)
    failures: Failures = {}
    placement = _first_that_runs(request, candidates, failures)
    _warn_if_passed_over(candidates, failures, placement)
    return placement or on_cpu(request)._replace(
        remark=None if candidates else _idle_gpu_remark(candidates_for(gpus), request.options)
    )


def _beside_idle(request: ModelRequest, gpus: list[Gpu]) -> Placement:
    """Place a model that no GPU can run, and say so: with a warning, if one would have been taken."""
    gpu = max(gpus, key=lambda gpu: gpu.discrete)
    reason = (
        f"not using the {gpu.name}: {request.abilities.title} runs only on the CPU, and turbo runs on a GPU"
    )
    if gpu.discrete:
        notify(f"{reason} (naming a `device` skips this)")
    return on_cpu(request)._replace(remark=None if gpu.discrete else reason)


def _ask_drivers(gpus: list[Gpu]) -> list[Gpu]:
    if "stapes.engines.torch.device" in sys.modules:  # or else no model has used PyTorch
        from stapes.engines.torch.device import release_cached_memory

        release_cached_memory()
    return hardware.ask_drivers(gpus)


def _warn_if_passed_over(
    candidates: list[Candidate], failures: Failures, placement: Placement | None
) -> None:
    if placement and placement.gpu and placement.gpu.discrete:
        return
    if passed_over := [candidate for candidate in candidates if candidate.is_discrete or not placement]:
        message = f"not using {_explain(passed_over, failures)} (naming a `device` skips this)"
        notify(message)


def _idle_gpu_remark(candidates: list[Candidate], options: LoadOptions) -> str | None:
    """Say what it would take to use an integrated GPU."""
    if not (candidates := _allowed(candidates, options)):
        return None
    first = (
        ""
        if any(candidate.is_installed for candidate in candidates)
        else f", after {easiest_to_install(candidates).install_command}"
    )
    return f"the integrated {candidates[0].name} needs `device` gpu, or stapes bench to find it faster{first}"


def worth_trying(gpus: list[Gpu], options: LoadOptions, dims: Callable[[], Dims]) -> list[Candidate]:
    """Return the candidates that `auto` prefers to the CPU, the best first."""
    candidates = _allowed(candidates_for(gpus), options)
    discrete = [candidate for candidate in candidates if candidate.is_discrete]
    return discrete + _measured_faster(
        [candidate for candidate in candidates if not candidate.is_discrete], dims
    )


def as_asked(request: ModelRequest, gpus: list[Gpu]) -> Placement:
    """Place a model on `gpu` or a named device, or raise. It never falls back to the CPU."""
    options, gpus = request.options, _ask_drivers(gpus)
    candidates, failures = _named_candidates(options, gpus), Failures()
    if placement := _first_that_runs(request, candidates, failures):
        _warn_if_passed_over(candidates, failures, placement)
        return placement
    kind = OptionError if all(isinstance(error, OptionError) for error in failures.values()) else ModelError
    if candidates[0].gpu:
        raise kind(f"device {options.device}: cannot use {_explain(candidates, failures)}")
    vendors = [vendor for vendor, runtimes in PREFERENCE.items() if candidates[0][:2] in runtimes]
    what = f"{VENDOR_NAMES[vendors[0]]} GPU" if len(vendors) == 1 else "GPU for it"
    other = f"; `device` gpu takes the {candidates_for(gpus)[0].name}" if gpus else ""
    tried = f" ({_reasons(list(failures), failures)})" if failures else ""
    raise kind(f"device {options.device}: no {what} was found{tried}{other}")


def _named_candidates(options: LoadOptions, gpus: list[Gpu]) -> list[Candidate]:
    kind, number, every = options.device_kind, options.device_number, candidates_for(gpus)
    if kind == "gpu":
        candidates = [
            candidate for candidate in every if number is None or candidate.gpu in gpus[number : number + 1]
        ]
        known = [f"gpu:{index} ({gpu.name})" for index, gpu in enumerate(gpus)]
    else:
        every = [candidate for candidate in every if candidate.backend == kind]
        candidates = [candidate for candidate in every if number in (None, candidate.number)]
        known = list(dict.fromkeys(f"{candidate.device} ({candidate.name})" for candidate in every))
        if not every:  # a sandbox may hide from us what the runtime can see
            runtimes = dict.fromkeys(
                runtime for runtimes in PREFERENCE.values() for runtime in runtimes if runtime[1] == kind
            )
            candidates = [Candidate(*runtime, number or 0) for runtime in runtimes]
    if not candidates:
        there = f"there is only {', '.join(known)}" if known else "no GPU was found; see stapes doctor"
        raise OptionError(f"device {options.device}: {there}")
    if not (allowed := _allowed(candidates, options)):
        engines = " or ".join(dict.fromkeys(candidate.engine for candidate in candidates))
        raise OptionError(
            f"device {options.device}: the {options.engine} engine cannot run there; {engines} can"
        )
    return allowed


def _allowed(candidates: Iterable[Candidate], options: LoadOptions) -> list[Candidate]:
    return [
        candidate
        for candidate in candidates
        if options.engine in ("auto", candidate.engine)
        and (candidate.backend not in ONLY_BY_NAME or candidate.backend == options.device_kind)
    ]


def _measured_faster(candidates: list[Candidate], dims: Callable[[], Dims]) -> list[Candidate]:
    speedups: dict[Candidate, float] = {}
    for gpu in dict.fromkeys(candidate.gpu for candidate in candidates if candidate.gpu):
        known = bench_cache.measurements(gpu.name)
        if any(one.speedup > 1 for one in known):  # only then is the model's size worth reading
            speedups |= {
                candidate: bench_cache.speedup(known, candidate.engine, candidate.backend, dims())
                for candidate in candidates
                if candidate.gpu == gpu
            }
    return sorted(
        (candidate for candidate in speedups if speedups[candidate] > 1),
        key=lambda candidate: -speedups[candidate],
    )


def _first_that_runs(
    request: ModelRequest, candidates: list[Candidate], failures: Failures
) -> Placement | None:
    for candidate in candidates:
        if candidate.is_installed:
            _ = request.dims  # a damaged model is no fault of the candidate's
            try:
                return run_on(request, candidate)
            except (ModelError, OptionError) as error:
                failures[candidate] = error
    return None


def run_on(request: ModelRequest, candidate: Candidate) -> Placement:
    """Probe one GPU candidate and load the model there, or raise with the reason why not."""
    from stapes.devices import probe
    from stapes.engines.gpu_memory import too_little_memory, windows_that_fit

    check_precision(candidate.engine, request.options)
    if request.needs_onnx and candidate.engine != "onnx":
        raise OptionError(ONLY_ONNX)
    if request.options.device_kind != candidate.backend and (risk := probe.risk(candidate)):
        raise ModelError(risk)
    config = probe.start(candidate, request.options.precision, request.threads)
    if not windows_that_fit(request.dims, config):
        raise too_little_memory(request.dims, config)
    return request.load(config, candidate.gpu)


def _explain(candidates: list[Candidate], failures: Failures) -> str:
    return f"the {candidates[0].name}: {_reasons(candidates, failures)}"


def _reasons(candidates: list[Candidate], failures: Failures) -> str:
    """Say why each candidate on the best GPU failed, and what else could be installed."""
    gpu = candidates[0].gpu
    candidates = [candidate for candidate in candidates if candidate.gpu == gpu]
    reasons = {
        str(failures[candidate]): candidate for candidate in reversed(candidates) if candidate in failures
    }
    parts = [
        f"{candidate.engine} on {candidate.device}: {reason}"
        for reason, candidate in reversed(reasons.items())
    ]
    if (suggestion := easiest_to_install(candidates)).obstacle and not parts:
        return suggestion.obstacle
    if not suggestion.is_installed and not suggestion.obstacle:
        lead = "for another engine" if parts else "no engine for it is installed"
        parts.append(f"{lead}: {suggestion.install_command}")
        if gpu and gpu.vendor == "nvidia" and gpu.trouble and not reasons:
            parts.append(gpu.trouble)
    return "; ".join(parts)
