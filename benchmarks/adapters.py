"""One function for each engine, which loads a model with that engine's best settings.

This file runs in the peers' environments, so it imports nothing but NumPy until an engine is chosen.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]


class Loaded(NamedTuple):
    transcribe: Callable[[Samples, str, int, bool | None], list[str]]
    """Returns segments' texts, given samples, language, beam size and timestamps (None: the default)."""
    describe: Callable[[], dict[str, Any]]


def _versions(*packages: str) -> dict[str, str]:
    from importlib.metadata import version

    return {package: version(package) for package in packages}


def _stapes(name: str, threads: int, engine: str = "native", precision: str | None = None) -> Loaded:
    import stapes

    model = stapes.load(name, threads=threads, engine=engine, device="cpu", precision=precision)

    def transcribe(samples: Samples, language: str, beam_size: int, _: bool | None) -> list[str]:
        # stapes is measured with its defaults, so it times its segments even where the peers need not.
        result = model.transcribe(samples, language=language, beam_size=beam_size)
        return [segment.text for segment in result.segments]

    def describe() -> dict[str, Any]:
        return {"kernels": str(model.kernels), "stage_seconds_since_load": dict(model.stage_seconds)}

    return Loaded(transcribe, describe)


def _faster_whisper(folder: str, threads: int, batched: bool = False, compute_type: str = "int8") -> Loaded:
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(folder, device="cpu", compute_type=compute_type, cpu_threads=threads)
    pipeline = BatchedInferencePipeline(model) if batched else model

    def transcribe(samples: Samples, language: str, beam_size: int, timestamps: bool | None) -> list[str]:
        options = {} if timestamps is None else {"without_timestamps": not timestamps}
        segments, _ = pipeline.transcribe(samples, language=language, beam_size=beam_size, **options)
        return [segment.text for segment in segments]

    return Loaded(transcribe, partial(_versions, "faster-whisper", "ctranslate2"))


def _openvino(folder: str, threads: int) -> Loaded:
    import openvino_genai

    pipeline = openvino_genai.WhisperPipeline(
        folder, "CPU", INFERENCE_NUM_THREADS=threads, CACHE_DIR=f"{folder}/compiled"
    )

    def transcribe(samples: Samples, language: str, beam_size: int, timestamps: bool | None) -> list[str]:
        result = pipeline.generate(
            samples,
            language=f"<|{language}|>",
            task="transcribe",
            num_beams=beam_size,
            return_timestamps=bool(timestamps),
        )
        return [chunk.text for chunk in result.chunks] if timestamps else result.texts

    return Loaded(transcribe, partial(_versions, "openvino-genai", "openvino"))


def _whisper_cpp(file: str, threads: int) -> Loaded:
    from pywhispercpp.model import Model

    # The binding fixes greedy or beam search at load, and the worker learns which with its first request.
    models: dict[int, Any] = {}

    def transcribe(samples: Samples, language: str, beam_size: int, timestamps: bool | None) -> list[str]:
        if beam_size not in models:
            models[beam_size] = Model(
                file,
                params_sampling_strategy=int(beam_size > 1),
                context_params={"use_gpu": False, "flash_attn": True},
                beam_search={"beam_size": beam_size, "patience": -1.0},
                n_threads=threads,
                print_progress=False,
            )
        segments = models[beam_size].transcribe(samples, language=language, no_timestamps=timestamps is False)
        return [f" {segment.text}" for segment in segments]

    return Loaded(transcribe, lambda: _versions("pywhispercpp") | {"build": Model.system_info()})


def _in_pieces(recognize: Callable[[Samples], str], *packages: str) -> Loaded:
    """Give a runner of Parakeet up to 30 s at a time, cut where it is quietest, which costs it nothing."""
    most, search, frame = 30 * 16_000, 10 * 16_000, 4000

    def transcribe(samples: Samples, *_: object) -> list[str]:
        texts = []
        while len(samples) > most:
            quietest = int(samples[most - search : most].reshape(-1, frame).var(axis=1).argmin())
            piece, samples = np.split(samples, [most - search + quietest * frame + frame // 2])
            texts.append(recognize(piece))
        return [f" {text}" for text in (*texts, recognize(samples))]

    return Loaded(transcribe, partial(_versions, *packages))


def _onnx_asr(folder: str, threads: int) -> Loaded:
    import onnx_asr
    from onnxruntime import SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = threads
    # Each of its sessions has threads of its own, which would spin against the next one's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    model = onnx_asr.load_model("nemo-conformer-tdt", folder, quantization="int8", sess_options=options)
    return _in_pieces(model.recognize, "onnx-asr", "onnxruntime")


def _sherpa_onnx(folder: str, threads: int) -> Loaded:
    from sherpa_onnx import OfflineRecognizer

    files = ("encoder-model.int8.onnx", "decoder.int8.onnx", "joiner.int8.onnx", "vocab.txt")
    recognizer = OfflineRecognizer.from_transducer(
        *(f"{folder}/{name}" for name in files), num_threads=threads, model_type="nemo_transducer"
    )

    def recognize(samples: Samples) -> str:
        stream = recognizer.create_stream()
        stream.accept_waveform(16_000, samples)
        recognizer.decode_stream(stream)
        return stream.result.text

    return _in_pieces(recognize, "sherpa-onnx")


def _transcribe_cpp(file: str, threads: int) -> Loaded:
    import transcribe_cpp

    session = transcribe_cpp.Model(file).session(n_threads=threads)
    return _in_pieces(lambda samples: session.run(samples).text, "transcribe-cpp")


def _pipeline(folder: str, threads: int, onnx: bool, chunked: bool) -> Loaded:
    """Load Transformers' pipeline in float32, over its own model or Optimum's."""
    import torch
    from transformers import AutoProcessor, WhisperForConditionalGeneration, pipeline

    torch.set_num_threads(threads)
    if onnx:
        from onnxruntime import SessionOptions
        from optimum.onnxruntime import ORTModelForSpeechSeq2Seq

        options = SessionOptions()
        options.intra_op_num_threads = threads
        # Its threads would otherwise spin against PyTorch's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        model = ORTModelForSpeechSeq2Seq.from_pretrained(folder, session_options=options)
    else:
        model = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(folder)
    parts = {"tokenizer": processor.tokenizer, "feature_extractor": processor.feature_extractor}
    batching = {"chunk_length_s": 30, "batch_size": 8} if chunked else {}
    recognise = pipeline("automatic-speech-recognition", model=model, device="cpu", **parts, **batching)

    def transcribe(samples: Samples, language: str, beam_size: int, _: bool | None) -> list[str]:
        settings = {"language": language, "num_beams": beam_size}
        result = recognise(samples, return_timestamps=True, generate_kwargs=settings)
        return [chunk["text"] for chunk in result["chunks"]]

    packages = ("optimum-onnx", "onnxruntime") if onnx else ()
    return Loaded(transcribe, partial(_versions, "transformers", "torch", *packages))


LOADERS: dict[str, Callable[[str, int], Loaded]] = {
    "stapes": _stapes,
    "openvino": _openvino,
    "faster-whisper": _faster_whisper,
    "faster-whisper-batched": partial(_faster_whisper, batched=True),
    "faster-whisper-as-stored": partial(_faster_whisper, compute_type="default"),
    "whisper.cpp": _whisper_cpp,
    "onnx-asr": _onnx_asr,
    "sherpa-onnx": _sherpa_onnx,
    "sherpa-onnx-stock": _sherpa_onnx,
    "transcribe.cpp": _transcribe_cpp,
    **{
        f"stapes-{engine}-{precision}": partial(_stapes, engine=engine, precision=precision)
        for engine in ("native", "onnx", "litert")
        for precision in ("f32", "f16", "bf16", "int8")
    },
    **{
        f"stapes-{engine}": partial(_stapes, engine=engine)
        for engine in ("onnx", "torch", "ctranslate2", "litert")
    },
    "optimum": partial(_pipeline, onnx=True, chunked=False),
    "optimum-chunked": partial(_pipeline, onnx=True, chunked=True),
    "transformers": partial(_pipeline, onnx=False, chunked=False),
    "transformers-chunked": partial(_pipeline, onnx=False, chunked=True),
}
