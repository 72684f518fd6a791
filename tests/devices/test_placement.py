"""The choice of a device, and every refusal, on described machines."""

import json
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import stapes
from stapes import ModelError, OptionError, StapesWarning, hardware
from stapes.checkpoints import locate
from stapes.cli import main
from stapes.compat import faster_whisper, whisper
from stapes.devices import bench_cache, installed, placement, probe, request
from stapes.devices.candidates import Candidate
from stapes.devices.request import ModelRequest
from stapes.diagnostics import throughput
from stapes.engines.config import DeviceConfig
from stapes.engines.gpu_memory import too_little_memory, windows_that_fit
from stapes.engines.native.engine import NativeConfig
from stapes.hardware import Gpu, amd, vulkan
from stapes.installation import install_extra, pip
from stapes.model.variants import VARIANTS
from stapes.options import LoadOptions
from tests.support.fake_hardware import GB, IRIS, RADEON, RTX, WINDOWS_LAPTOP

pytestmark = pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Describe the GPUs, what is installed and what fails. The native engine stands in for the others."""
    monkeypatch.setattr(bench_cache, "cache_folder", lambda: tmp_path)
    for name in ("STAPES_ISA", amd.OVERRIDE, "VK_LOADER_DRIVERS_DISABLE"):
        monkeypatch.setenv(name, "")

    def describe(gpus, *ways, fails=(), model="tiny"):
        def attempt(config):
            if {f"{config.engine} {config.backend}", config.precision} & {*fails}:
                raise RuntimeError("the runtime says no\nand more")

        def load(source, config):
            configs.append(config)
            return NativeConfig.of(LoadOptions()).load(source)

        configs = []
        adapters = [vulkan.Adapter(gpu.vendor, gpu.name, gpu.discrete, False, 0) for gpu in gpus]
        for home in (placement, hardware):
            monkeypatch.setattr(home, "find_gpus", lambda: gpus)
        monkeypatch.setattr(hardware, "ask_drivers", lambda gpus: gpus)
        monkeypatch.setattr(vulkan, "list_adapters", lambda: adapters)
        monkeypatch.setattr(installed, "is_installed", lambda *way: " ".join(way) in ways)
        monkeypatch.setattr(installed, "runtime_builds", list)
        monkeypatch.setattr(probe, "_PROBES", dict.fromkeys(probe._PROBES, attempt))
        monkeypatch.setattr(request, "import_module", lambda name: SimpleNamespace(load=load))
        monkeypatch.setattr(ModelRequest, "dims", VARIANTS[model].dims)
        return configs

    return describe


def where(**options):
    model = stapes.load("tiny", **options)
    return f"{model.engine} {model.device} {model.precision}"


def test_a_laptop_takes_its_discrete_gpu_and_not_adapter_0(machine):
    configs = machine(WINDOWS_LAPTOP, "onnx directml", "onnx webgpu")
    assert where() == where(device="gpu") == where(device="WebGPU") == "onnx webgpu:0 f16"
    assert configs[0].free_bytes == RTX.free_bytes
    assert where(device="directml:0") == where(device="gpu:0") == "onnx directml:0 f16"
    assert where(device="cpu") == where(engine="native") == "native cpu int8"


def test_directml_is_not_given_an_adapter_that_it_has_no_memory_on(machine):
    configs = machine([IRIS._replace(adapter=0), RADEON._replace(adapter=1)], "onnx directml")
    cause = "directml:1: ONNX Runtime gives DirectML memory only on adapter 0"
    with pytest.warns(StapesWarning, match=f"{cause}.*{re.escape(install_extra('webgpu'))}"):
        assert where() == "native cpu int8"
    with pytest.raises(ModelError, match=cause):
        where(device="directml:1")
    assert not configs
    machine([RADEON._replace(adapter=0), IRIS._replace(adapter=1)], "onnx directml")
    assert where() == "onnx directml:0 f16"


def test_webgpu_numbers_the_fast_gpu_first(machine):
    machine([IRIS, RTX], "onnx webgpu")
    assert (where(), where(device="gpu:0")) == ("onnx webgpu:0 f16", "onnx webgpu:1 f16")


@pytest.mark.parametrize(
    ("gpu", "order"),
    [
        (RTX, ["torch cuda", "ctranslate2 cuda", "onnx cuda", "onnx directml", "onnx webgpu"]),
        (RADEON._replace(gfx="gfx1100"), ["torch rocm", "ctranslate2 rocm", "onnx directml", "onnx webgpu"]),
        (Gpu("intel", "Arc", True), ["onnx directml", "onnx webgpu", "onnx openvino"]),
    ],
    ids=["nvidia", "amd", "intel"],
)
def test_each_vendors_order_passes_over_what_is_missing_or_fails(machine, gpu, order):
    gpus = [gpu._replace(adapter=0)]
    for place, way in enumerate(order):
        machine(gpus, *order[place:], "onnx tensorrt")
        assert where() == f"{way}:0 f16"
        machine(gpus, *order, fails=order[:place])
        assert where() == f"{way}:0 f16"


def test_options_narrow_the_choice(machine):
    machine([RTX], "torch cuda", "onnx cuda", "onnx tensorrt")
    assert where(engine="onnx") == "onnx cuda:0 f16"
    assert where(precision="int8") == "onnx cuda:0 int8"
    assert where(device="tensorrt") == "onnx tensorrt:0 f16"


def test_of_two_cards_the_emptier_is_taken(machine):
    machine([RTX._replace(free_bytes=GB), RTX._replace(number=1)], "torch cuda")
    assert (where(), where(device="cuda:0")) == ("torch cuda:1 f16", "torch cuda:0 f16")


def test_a_gpu_without_f16_gets_f32_unless_f16_was_asked_for(machine):
    machine([RTX], "onnx webgpu", fails=["f16"])
    assert where() == "onnx webgpu:0 f32"
    with pytest.raises(ModelError, match="the runtime says no"):
        where(device="gpu", precision="f16")


UNUSABLE = {
    "nothing installed": (
        [RTX],
        [],
        {},
        f"RTX 4060: no engine for it is installed: {re.escape(install_extra('cuda'))}",
    ),
    "fails to start": (
        [RTX],
        ["onnx cuda"],
        {"fails": ["onnx cuda"]},
        "onnx on cuda:0: the runtime says no($| )",
    ),
    "no driver": ([RTX._replace(trouble="no driver")], ["torch cuda"], {}, "torch on cuda:0: no driver"),
    "unlisted card": (
        [RADEON],
        ["torch rocm"],
        {},
        "no code for gfx1031: set HSA_OVERRIDE_GFX_VERSION=10.3.0",
    ),
    "too little memory": (
        [RTX._replace(free_bytes=3 * GB)],
        ["torch cuda"],
        {"model": "large-v3"},
        r"needs about 4\.\d GB, and 3.0 GB are free: try `model` turbo",
    ),
}


@pytest.mark.parametrize(("gpus", "ways", "more", "cause"), UNUSABLE.values(), ids=UNUSABLE)
def test_an_unusable_gpu_is_explained_by_auto_and_refused_by_name(machine, gpus, ways, more, cause):
    configs = machine(gpus, *ways, **more)
    with pytest.warns(StapesWarning, match=cause):
        assert where() == "native cpu int8"
    with pytest.raises(stapes.StapesError, match=cause):
        where(device="gpu")
    assert not configs


def test_an_unlisted_card_runs_with_its_override_or_by_name(machine, monkeypatch):
    machine([RADEON], "torch rocm")
    assert where(device="rocm") == "torch rocm:0 f16"
    monkeypatch.setenv(amd.OVERRIDE, "10.3.0")
    assert where() == "torch rocm:0 f16"


@pytest.mark.skipif(sys.platform != "linux", reason="WebGPU runs on Vulkan only there")
@pytest.mark.parametrize(
    ("gpus", "cause"), [([RADEON], "does not offer it"), ([], "llvmpipe, which is the CPU")]
)
def test_webgpu_does_not_slip_onto_software(machine, monkeypatch, gpus, cause):
    machine(gpus, "onnx webgpu")
    monkeypatch.delenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", raising=False)
    monkeypatch.setattr(
        vulkan, "list_adapters", lambda: [vulkan.Adapter("other", "llvmpipe", False, True, 0)]
    )
    with pytest.raises(ModelError, match=cause):
        where(device="webgpu")


@pytest.mark.parametrize(
    ("gpus", "options", "cause"),
    [
        ([], {"device": "gpu"}, "no GPU was found"),
        ([RTX], {"device": "gpu:1"}, r"only gpu:0 \(NVIDIA RTX 4060\)"),
        ([RTX], {"device": "cuda:1"}, r"only cuda:0 \(NVIDIA RTX 4060\)"),
        ([RADEON], {"device": "cuda"}, "no NVIDIA GPU was found; `device` gpu takes the AMD Radeon"),
        (
            [RADEON],
            {"device": "rocm", "engine": "ctranslate2"},
            r"releases/download/v[\d.]+/rocm-python-wheels",
        ),
        ([RTX], {"device": "cuda", "engine": "native"}, "native engine runs only on the CPU"),
        ([RTX], {"device": "gpu", "engine": "litert"}, "litert engine runs only on the CPU"),
        ([RTX], {"device": "webgpu", "engine": "torch"}, "torch engine cannot run there; onnx can"),
        ([], {"engine": "torch"}, re.escape(install_extra("torch"))),
        ([], {"precision": "f16"}, "native engine has no precision f16"),
        ([], {"engine": "torch", "precision": "int8"}, "torch engine has no precision int8"),
        ([], {"engine": "tpu"}, "engine must be one of"),
        *(([], {"device": one}, "device must be") for one in ("npu", "", "cuda:", "cuda:-1", "cpu:0", 0)),
    ],
)
def test_a_refusal_names_its_cause_before_any_download(machine, gpus, options, cause):
    machine(gpus)
    with pytest.raises(OptionError, match=cause):
        stapes.load("no/such/model", **options)


def test_another_build_of_onnx_runtime_is_removed_first(monkeypatch):
    monkeypatch.setattr(installed, "runtime_builds", lambda: ["onnxruntime"])
    assert (
        Candidate("onnx", "cuda").install_command
        == f"{pip('uninstall -y')} onnxruntime, then {install_extra('cuda')}"
    )
    assert Candidate("onnx", "webgpu").install_command == install_extra("webgpu")


def test_the_batch_follows_free_memory_and_the_refusal_names_what_fits():
    large = VARIANTS["large-v3"].dims
    configs = [DeviceConfig("onnx", "cuda", 0, "f32", 1, size * GB) for size in (6, 12, 24)]
    counts = [windows_that_fit(large, config) for config in configs]
    assert 0 == counts[0] < counts[1] < counts[2]
    assert "try `precision` f16 or `model` turbo or `device` cpu" in str(too_little_memory(large, configs[0]))
    assert "ran out of memory on a single window: try `precision` f16" in str(
        too_little_memory(large, configs[2])
    )


def bench(monkeypatch, capsys, *seconds):
    """With these times for the GPU and then the CPU."""
    times = iter(seconds)
    monkeypatch.setattr(throughput, "seconds_per_window", lambda engine: next(times))
    monkeypatch.setattr("stapes.diagnostics.bench._measure_stages", lambda *_: {})
    assert main(["bench", "--model", "tiny", "--json"]) == 0
    return [(row["device"], row["times_real_time"]) for row in json.loads(capsys.readouterr().out)["devices"]]


def test_an_integrated_gpu_is_taken_only_if_asked_for_or_measured_faster(machine, monkeypatch, capsys):
    machine([IRIS], "onnx openvino", model="small")
    assert "the integrated Intel Iris Xe needs `device` gpu" in stapes.load("tiny").placement
    assert where(device="gpu") == "onnx openvino:0 f16"
    assert bench(monkeypatch, capsys, 2, 1) == [("cpu", 30), ("openvino:0", 15)]
    assert where() == "native cpu int8"
    bench(monkeypatch, capsys, 1, 2)
    assert where() == "onnx openvino:0 f16"

    monkeypatch.setattr("stapes.hardware.processor.cpu_name", lambda: "another machine's")
    assert where() == "native cpu int8"


def test_a_larger_models_measurement_says_nothing_of_a_smaller_one():
    size = bench_cache.count_parameters(VARIANTS["small"].dims)
    known = [bench_cache.Measurement("", "", "onnx", "webgpu", size, 1.5)]
    found = [
        bench_cache.speedup(known, "onnx", "webgpu", VARIANTS[one].dims) for one in ("base", "small", "turbo")
    ]
    assert found == [0, 1.5, 1.5]


def test_measurements_that_are_damaged_or_newer(machine, tmp_path):
    machine([IRIS], "onnx openvino")
    for damaged in ("", "[]", '{"format_version": 1, "measurements": [{"gpu": 1}]}'):
        (tmp_path / "bench.json").write_text(damaged)
        assert where() == "native cpu int8"
    (tmp_path / "bench.json").write_text('{"format_version": 2}')
    with pytest.warns(StapesWarning, match="a newer stapes wrote"):
        assert where() == "native cpu int8"
    with pytest.raises(stapes.OutputError, match="a newer stapes wrote"):
        bench_cache.store(bench_cache.Measurement("", "", "onnx", "webgpu", 1, 1))


@pytest.mark.parametrize(
    ("gpus", "flags", "line"),
    [
        (WINDOWS_LAPTOP, [], "device webgpu:0 (NVIDIA RTX 4060), engine onnx, precision f16"),
        ([], ["--device", "auto"], "device cpu, engine native, kernels"),
        ([], [], ""),
        (WINDOWS_LAPTOP, ["--device", "cpu"], ""),
    ],
)
def test_the_command_says_what_it_chose_if_it_had_a_choice(machine, sample, capsys, gpus, flags, line):
    machine(gpus, "onnx webgpu")
    assert main([str(sample), "--model", "tiny", "--end", "1", "--beam-size", "1", *flags]) == 0
    said = capsys.readouterr().err.splitlines()
    assert [one[: len(line)] for one in said] == [line] * bool(line)


def test_settling_for_the_integrated_gpu_is_not_silent(machine):
    machine([IRIS, RTX], "onnx openvino")
    with pytest.warns(StapesWarning, match="not using the NVIDIA RTX 4060"):
        assert where(device="gpu") == "onnx openvino:0 f16"


def test_an_idle_integrated_gpu_comes_with_its_install_command(machine):
    machine([IRIS])
    assert stapes.load("tiny").placement.endswith(f"after {install_extra('webgpu')}")


def test_an_optimum_folder_is_sized_without_parsing_its_graphs(tmp_path):
    for name in ("encoder_model.onnx", "decoder_model.onnx"):
        (tmp_path / name).write_bytes(b"no graph")
    with pytest.raises(ModelError, match="not a whole ONNX model"):
        _ = ModelRequest(tmp_path, LoadOptions()).dims
    shutil.copy(locate("tiny").path / "config.json", tmp_path)
    assert ModelRequest(tmp_path, LoadOptions()).dims == ModelRequest("tiny", LoadOptions()).dims


@pytest.mark.parametrize(
    ("gpu", "way", "package", "old", "oldest"),
    [
        (RTX, "onnx cuda", "onnxruntime-gpu", "1.23.2", "1.24"),
        (RTX, "onnx cuda", "onnx", "1.9.0", "1.17"),
        (RTX, "ctranslate2 cuda", "ctranslate2", "4.6.2", "4.6.3"),
        (RTX, "torch cuda", "torch", "2.4.1+cu121", "2.5"),
        (Gpu("apple", "Apple GPU", True), "torch mps", "torch", "2.10.0", "2.11"),
    ],
)
def test_an_old_runtime_that_another_program_left_is_passed_over(
    machine, monkeypatch, tmp_path, gpu, way, package, old, oldest
):
    machine([gpu], way)
    monkeypatch.setattr(installed, "runtime_builds", lambda: ["onnxruntime-gpu"])
    (record := tmp_path / "site" / f"{package.replace('-', '_')}-1.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(record.parent)
    (record / "METADATA").write_text(f"Name: {package}\nVersion: {old}\n")
    remedy = f'{package} {old} is too old: {pip("install")} "{package}>={oldest}"'
    with pytest.warns(StapesWarning, match=re.escape(remedy)):
        assert where() == "native cpu int8"
    (record / "METADATA").write_text(f"Name: {package}\nVersion: {oldest}\n")
    assert where() == f"{way}:0 f16"
    extras = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert re.search(rf'"{package}(\[.*\])?>={re.escape(oldest)}', extras)


def test_a_runtime_that_raises_anything_at_all_is_passed_over(machine, monkeypatch):
    machine([RTX], "onnx cuda")
    monkeypatch.setitem(probe._PROBES, "onnx", lambda config: config.no_such_method())
    with pytest.warns(StapesWarning, match="onnx on cuda:0: .* no attribute 'no_such_method'"):
        assert where() == "native cpu int8"


@pytest.mark.parametrize(("capability", "extra"), [(5.2, "webgpu"), (6.1, "ctranslate2"), (7.5, "cuda")])
def test_a_card_before_turing_is_not_sent_to_cuda_13(machine, monkeypatch, capability, extra):
    machine([RTX._replace(compute_capability=capability)])
    monkeypatch.delattr(hardware, "ask_drivers")  # which would cost each run on the CPU a second
    with pytest.warns(StapesWarning, match=re.escape(f"is installed: {install_extra(extra)}")):
        where()


def test_a_card_before_turing_takes_only_builds_for_cuda_12(machine, monkeypatch):
    machine([RTX._replace(compute_capability=7.0)], "torch cuda", "onnx cuda")
    monkeypatch.setattr(installed, "torch_toolkit", lambda backend: "13.0")
    monkeypatch.setattr(installed, "runtime_cuda_version", lambda: 13)
    with pytest.raises(ModelError, match=r"before Turing: .*/cu126; onnx on cuda:0: .*before Turing"):
        where(device="cuda")
    monkeypatch.setattr(installed, "runtime_cuda_version", lambda: 12)
    assert where() == "onnx cuda:0 f16"
    monkeypatch.setattr(installed, "torch_toolkit", lambda backend: "12.6")
    assert where() == "torch cuda:0 f16"


def test_openvino_is_not_advised_to_a_python_that_cannot_install_it(machine, monkeypatch):
    machine([IRIS])
    monkeypatch.setattr(
        "stapes.devices.candidates.sys", SimpleNamespace(platform="linux", version_info=(3, 14))
    )
    with pytest.raises(OptionError, match=r"built only for Python 3\.13 and older$"):
        where(device="openvino")


@pytest.mark.parametrize("backend", ["tensorrt", "migraphx", "openvino", "coreml"])
def test_a_provider_that_compiles_graphs_whole_is_charged_for_each_decoder(backend):
    large, config = VARIANTS["large-v3"].dims, DeviceConfig("onnx", "cuda", 0, "f16", 1, 8 * GB)
    assert windows_that_fit(large, config)
    assert not windows_that_fit(large, config._replace(backend=backend))
    assert windows_that_fit(large, config._replace(backend=backend, free_bytes=12 * GB))


def test_to_the_adapters_cuda_is_gpu_0_and_may_be_amds(machine):
    def devices(gpus, way):
        configs = machine(gpus, way)
        faster_whisper.WhisperModel("tiny", device="cuda")
        faster_whisper.WhisperModel("tiny", device="cuda", device_index=1)
        whisper.load_model("tiny", device="cuda")
        return [config.device for config in configs]

    for gpu, backend in ((RTX, "cuda"), (RADEON, "rocm")):
        cards = [gpu._replace(free_bytes=2 * GB), gpu._replace(number=1)]
        assert devices(cards, f"torch {backend}") == [f"{backend}:{number}" for number in (0, 1, 0)]
