"""Install each peer in an environment of its own, and convert the model with the peer's own converter.

Parakeet's peers convert from NeMo's checkpoint, so they get exports of ours from the same weights as stapes.
"""

import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from common import HERE, checkpoint, note

# Pinned so that results can be repeated. OpenVINO's exporter must match its runtime.
FASTER_WHISPER = ("faster-whisper==1.2.1", "ctranslate2==4.9.4")
OPENVINO = ("openvino-genai==2026.4.1.0",)
OPTIMUM = ("torch==2.13.0", "optimum-onnx[onnxruntime]==0.1.0")
WHISPER_CPP = "pywhispercpp==1.5.1"
PARAKEET_PEERS = {
    "onnx-asr": ("onnx-asr==0.12.0", "onnxruntime==1.32.0"),
    **dict.fromkeys(("sherpa-onnx", "sherpa-onnx-stock"), ("sherpa-onnx==2.0.4", "numpy")),
    "transcribe.cpp": ("transcribe-cpp==0.4.1", "numpy"),
}
CONVERTERS = ("torch==2.13.0", "optimum-intel[openvino]==2.2.0", "openvino==2026.4.1", "ctranslate2==4.9.4")

# OpenVINO's telemetry is off in CI. Sending it would also count against its start-up time.
NO_TELEMETRY = {"CI": "true", "NNCF_CI": "1", "ORT_DISABLE_TELEMETRY": "1"}

# whisper.cpp's converter wants the mel filters as openai-whisper ships them.
WRITE_MEL_FILTERS = """
import sys, numpy, transformers
banks = {f"mel_{n}": transformers.WhisperFeatureExtractor(feature_size=n).mel_filters.T for n in (80, 128)}
numpy.savez(sys.argv[1], **banks)
"""


@dataclass(frozen=True)
class Engine:
    """An engine that is ready to run one model."""

    name: str
    python: Path
    model: str
    environment: dict[str, str] = field(default_factory=dict)
    program: Path | None = None
    """Its own command, if that is not written in Python."""


def runs(name: str, model: str) -> bool:
    """Return whether this engine is timed on this model."""
    return name.startswith("stapes") or (name in PARAKEET_PEERS) == (model == "parakeet")


def prepare(name: str, model: str, cache: Path) -> Engine:
    if name.startswith("stapes"):
        return Engine(name, Path(sys.executable), model)
    if name.startswith("transformers"):  # on the same PyTorch as our engine
        return Engine(name, Path(sys.executable), str(checkpoint(model)))
    if name in PARAKEET_PEERS:
        python = _environment(cache, name.removesuffix("-stock"), *PARAKEET_PEERS[name])
        recipe = "stock" if name.endswith("-stock") else "tuned"
        path = _gguf_model(model, cache) if name == "transcribe.cpp" else _onnx_model(model, recipe, cache)
        return Engine(name, python, str(path), NO_TELEMETRY)
    if name.startswith("optimum"):
        python = _environment(cache, "optimum", *OPTIMUM)
        return Engine(name, python, str(_optimum_model(model, python, cache)), NO_TELEMETRY)
    if name == "openvino":
        python = _environment(cache, "openvino", *OPENVINO)
        return Engine(name, python, str(_openvino_model(model, cache)), NO_TELEMETRY)
    if name == "whisper.cpp":
        python = _environment(cache, "whisper.cpp", WHISPER_CPP, "cmake")
        build = _whisper_cpp(python, cache) / "build"
        file = _ggml_model(model, build, cache)
        # The binding built here comes before the wheel's.
        return Engine(name, python, str(file), {"PYTHONPATH": str(build)}, build / "bin" / "whisper-cli")
    python = _environment(cache, "faster-whisper", *FASTER_WHISPER)
    return Engine(name, python, str(_ctranslate2_model(model, cache)), NO_TELEMETRY)


def _onnx_model(model: str, recipe: str, cache: Path) -> Path:
    def convert(folder: Path) -> None:
        _run(sys.executable, HERE / "parakeet_onnx.py", checkpoint(model), folder, recipe)

    return _once(cache / "models" / f"onnx-{recipe}" / model, ("int8",), convert)


def _gguf_model(model: str, cache: Path) -> Path:
    def convert(folder: Path) -> None:
        _run(sys.executable, "-m", "stapes", "convert", model, folder / "q8_0.gguf", "--quantize", "q8_0")

    return _once(cache / "models" / "gguf" / model, ("q8_0",), convert) / "q8_0.gguf"


def _openvino_model(model: str, cache: Path) -> Path:
    def convert(folder: Path) -> None:
        task = ("--task", "automatic-speech-recognition-with-past", "--weight-format", "int8")
        tool = _converters(cache).with_name("optimum-cli")
        _run(tool, "export", "openvino", "--model", checkpoint(model), *task, folder)

    return _once(cache / "models" / "openvino" / model, OPENVINO + CONVERTERS, convert)


def _optimum_model(model: str, python: Path, cache: Path) -> Path:
    def convert(folder: Path) -> None:
        task = ("--task", "automatic-speech-recognition-with-past")
        _run(python.with_name("optimum-cli"), "export", "onnx", "--model", checkpoint(model), *task, folder)

    return _once(cache / "models" / "optimum" / model, OPTIMUM, convert)


def _ctranslate2_model(model: str, cache: Path) -> Path:
    def convert(folder: Path) -> None:
        tool = _converters(cache).with_name("ct2-transformers-converter")
        flags = ("--quantization", "int8", "--copy_files", "tokenizer.json", "preprocessor_config.json")
        _run(tool, "--model", checkpoint(model), "--output_dir", folder, "--force", *flags)

    return _once(cache / "models" / "ctranslate2" / model, CONVERTERS, convert)


def _ggml_model(model: str, build: Path, cache: Path) -> Path:
    def convert(folder: Path) -> None:
        python, assets = _converters(cache), folder / "whisper" / "assets"
        assets.mkdir(parents=True)
        _run(python, "-c", WRITE_MEL_FILTERS, assets / "mel_filters.npz")
        script = next(build.parent.glob("*/whisper.cpp/models/convert-h5-to-ggml.py"))
        _run(python, script, checkpoint(model), folder, folder)
        _run(build / "bin" / "whisper-quantize", folder / "ggml-model.bin", folder / "q8_0.bin", "q8_0")
        (folder / "ggml-model.bin").unlink()

    return _once(cache / "models" / "ggml" / model, (WHISPER_CPP,), convert) / "q8_0.bin"


def _whisper_cpp(python: Path, cache: Path) -> Path:
    """Compile it for this CPU, as its users do: conda-forge's build has no AVX, and the wheel only AVX2."""

    def compile_in(folder: Path) -> None:
        source_only = ("--no-deps", "--no-binary", "pywhispercpp")
        _run(python, "-m", "pip", "download", *source_only, "--dest", folder, WHISPER_CPP)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        cmake, source = python.with_name("cmake"), next(folder.glob("*/CMakeLists.txt")).parent
        settings = (
            "-DCMAKE_BUILD_TYPE=Release",
            "-DGGML_NATIVE=ON",
            "-DWHISPER_BUILD_EXAMPLES=ON",
            f"-DPython_EXECUTABLE={python}",
            f"-DPYTHON_EXECUTABLE={python}",
        )
        _run(cmake, "-S", source, "-B", folder / "build", *settings)
        targets = ("--target", "_pywhispercpp", "whisper-cli", "whisper-quantize")
        _run(cmake, "--build", folder / "build", "--parallel", str(os.cpu_count()), *targets)

    return _once(cache / "whisper.cpp", (WHISPER_CPP,), compile_in)


def _converters(cache: Path) -> Path:
    # The exporter brings a torchvision that it does not need, and that fails against a CPU build of torch.
    return _environment(cache, "converters", *CONVERTERS, without="torchvision")


def _environment(cache: Path, name: str, *packages: str, without: str | None = None) -> Path:
    def install(folder: Path) -> None:
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin" / "pip", "install", *packages)
        if without:
            _run(folder / "bin" / "pip", "uninstall", "--yes", without)

    return _once(cache / "envs" / name, packages, install) / "bin" / "python"


def _once(folder: Path, inputs: tuple[str, ...], make: Callable[[Path], None]) -> Path:
    """Fill a folder, unless it was finished before from the same inputs."""
    stamp, text = folder / "finished.txt", "\n".join(inputs)
    if not stamp.exists() or stamp.read_text() != text:
        note(f"making {folder}")
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        make(folder)
        stamp.write_text(text)
    return folder


def _run(*command: str | Path) -> None:
    done = subprocess.run(
        command, env=os.environ | NO_TELEMETRY, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    if done.returncode:
        output = done.stdout.decode(errors="replace")[-4000:]
        raise SystemExit(f"{output}\nfailed: {' '.join(map(str, command))}")
