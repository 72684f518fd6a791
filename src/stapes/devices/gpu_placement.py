"""Which GPU a model runs on and by which route, or why on none."""

from collections.abc import Callable, Iterable

from stapes import hardware
from stapes.devices import bench_cache
from stapes.devices.placement import ONLY_ONNX, ModelRequest, Placement, check_precision, on_cpu
from stapes.devices.routes import ONLY_BY_NAME, ORDER, Route, easiest, routes_to
from stapes.errors import ModelError, OptionError, StapesError
from stapes.hardware import Gpu
from stapes.hardware.gpu import VENDOR_NAMES
from stapes.model.dims import Dims
from stapes.options import LoadOptions
from stapes.util.notices import notify

Failures = dict[Route, StapesError]


def fastest(wanted: ModelRequest, gpus: list[Gpu]) -> Placement:
    """For `auto`: a discrete GPU, or an integrated one that was measured faster, or else the CPU."""
    routes = worth_trying(gpus, wanted.options, lambda: wanted.dims)
    if any(route.is_installed for route in routes):
        routes = worth_trying(gpus := hardware.ask_drivers(gpus), wanted.options, lambda: wanted.dims)
    failures: Failures = {}
    choice = _first_that_runs(wanted, routes, failures)
    _warn_of_better(routes, failures, choice)
    return choice or on_cpu(wanted)._replace(
        remark=None if routes else _idle(routes_to(gpus), wanted.options)
    )


def _warn_of_better(routes: list[Route], failures: Failures, choice: Placement | None) -> None:
    if choice and choice.gpu and choice.gpu.discrete:
        return
    if passed_over := [route for route in routes if route.is_discrete or not choice]:
        message = f"not using {_explain(passed_over, failures)} (naming a --device skips this)"
        notify(message)


def _idle(routes: list[Route], options: LoadOptions) -> str | None:
    """What it would take to use an integrated GPU."""
    if not (routes := _allowed(routes, options)):
        return None
    first = (
        "" if any(route.is_installed for route in routes) else f", after {easiest(routes).install_command}"
    )
    return f"the integrated {routes[0].name} needs --device gpu, or stapes bench to find it faster{first}"


def worth_trying(gpus: list[Gpu], options: LoadOptions, dims: Callable[[], Dims]) -> list[Route]:
    routes = _allowed(routes_to(gpus), options)
    discrete = [route for route in routes if route.is_discrete]
    return discrete + _measured_faster([route for route in routes if not route.is_discrete], dims)


def as_asked(wanted: ModelRequest, gpus: list[Gpu]) -> Placement:
    """For `gpu` or a named device. It never ends on the CPU."""
    options, gpus = wanted.options, hardware.ask_drivers(gpus)
    routes, failures = _named(options, gpus), Failures()
    if choice := _first_that_runs(wanted, routes, failures):
        _warn_of_better(routes, failures, choice)
        return choice
    kind = OptionError if all(isinstance(error, OptionError) for error in failures.values()) else ModelError
    if routes[0].gpu:
        raise kind(f"device {options.device}: cannot use {_explain(routes, failures)}")
    vendors = [vendor for vendor, ways in ORDER.items() if routes[0][:2] in ways]
    what = f"{VENDOR_NAMES[vendors[0]]} GPU" if len(vendors) == 1 else "GPU for it"
    other = f"; --device gpu takes the {routes_to(gpus)[0].name}" if gpus else ""
    tried = f" ({_reasons(list(failures), failures)})" if failures else ""
    raise kind(f"device {options.device}: no {what} was found{tried}{other}")


def _named(options: LoadOptions, gpus: list[Gpu]) -> list[Route]:
    kind, number, every = options.device_kind, options.device_number, routes_to(gpus)
    if kind == "gpu":
        routes = [route for route in every if number is None or route.gpu in gpus[number : number + 1]]
        known = [f"gpu:{place} ({gpu.name})" for place, gpu in enumerate(gpus)]
    else:
        every = [route for route in every if route.backend == kind]
        routes = [route for route in every if number in (None, route.number)]
        known = list(dict.fromkeys(f"{route.device} ({route.name})" for route in every))
        if not every:  # a sandbox may hide from us what the runtime can see
            ways = dict.fromkeys(way for ways in ORDER.values() for way in ways if way[1] == kind)
            routes = [Route(*way, number or 0) for way in ways]
    if not routes:
        there = f"there is only {', '.join(known)}" if known else "no GPU was found; see stapes doctor"
        raise OptionError(f"device {options.device}: {there}")
    if not (allowed := _allowed(routes, options)):
        engines = " or ".join(dict.fromkeys(route.engine for route in routes))
        raise OptionError(
            f"device {options.device}: the {options.engine} engine cannot run there; {engines} can"
        )
    return allowed


def _allowed(routes: Iterable[Route], options: LoadOptions) -> list[Route]:
    return [
        route
        for route in routes
        if options.engine in ("auto", route.engine)
        and (route.backend not in ONLY_BY_NAME or route.backend == options.device_kind)
    ]


def _measured_faster(routes: list[Route], dims: Callable[[], Dims]) -> list[Route]:
    speedups: dict[Route, float] = {}
    for gpu in dict.fromkeys(route.gpu for route in routes if route.gpu):
        known = bench_cache.measurements(gpu.name)
        if any(one.speedup > 1 for one in known):  # only then is the model's size worth reading
            speedups |= {
                route: bench_cache.speedup(known, route.engine, route.backend, dims())
                for route in routes
                if route.gpu == gpu
            }
    return sorted((route for route in speedups if speedups[route] > 1), key=lambda route: -speedups[route])


def _first_that_runs(wanted: ModelRequest, routes: list[Route], failures: Failures) -> Placement | None:
    for route in routes:
        if route.is_installed:
            _ = wanted.dims  # a damaged model is no fault of the route's
            try:
                return run_on(wanted, route)
            except (ModelError, OptionError) as error:
                failures[route] = error
    return None


def run_on(wanted: ModelRequest, route: Route) -> Placement:
    from stapes.devices import probe
    from stapes.engines.gpu_memory import too_little_memory, windows_that_fit

    check_precision(route.engine, wanted.options)
    if wanted.needs_onnx and route.engine != "onnx":
        raise OptionError(ONLY_ONNX)
    if wanted.options.device_kind != route.backend and (risk := probe.risk(route)):
        raise ModelError(risk)
    plan = probe.start(route, wanted.options.precision, wanted.threads)
    if not windows_that_fit(wanted.dims, plan):
        raise too_little_memory(wanted.dims, plan)
    return wanted.load(plan, route.gpu)


def _explain(routes: list[Route], failures: Failures) -> str:
    return f"the {routes[0].name}: {_reasons(routes, failures)}"


def _reasons(routes: list[Route], failures: Failures) -> str:
    """For the GPU that would have been the best: why each route failed, and what else could be installed."""
    gpu = routes[0].gpu
    routes = [route for route in routes if route.gpu == gpu]
    reasons = {str(failures[route]): route for route in reversed(routes) if route in failures}
    said = [f"{route.engine} on {route.device}: {reason}" for reason, route in reversed(reasons.items())]
    if not (suggestion := easiest(routes)).is_installed:
        lead = "for another engine" if said else "no engine for it is installed"
        said.append(f"{lead}: {suggestion.install_command}")
        if gpu and gpu.vendor == "nvidia" and gpu.trouble and not reasons:
            said.append(gpu.trouble)
    return "; ".join(said)
