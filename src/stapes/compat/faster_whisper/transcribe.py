"""faster-whisper's two classes, with its parameters in its order and with its defaults."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

from stapes.audio import Audio
from stapes.compat.arguments import (
    APPEND_PUNCTUATIONS,
    PREPEND_PUNCTUATIONS,
    Span,
    clip_spans,
    warn_if_changed,
    warn_ignored,
)
from stapes.compat.errors import familiar_errors
from stapes.compat.faster_whisper import loading, running
from stapes.compat.faster_whisper.records import (
    Segment,
    TranscriptionInfo,
    TranscriptionOptions,
    VadOptions,
    Word,
)
from stapes.compat.faster_whisper.utils import get_logger
from stapes.compat.models import DownloadOptions, load_as_asked, model_folder, whisper_spec
from stapes.compat.samples import read_mono
from stapes.compat.spans import WINDOW_FRAMES, WINDOW_SAMPLES
from stapes.engines.config import FULL_NAMES
from stapes.errors import OptionError
from stapes.units import SAMPLE_RATE, SAMPLES_PER_FRAME, WINDOW_S

__all__ = [
    "BatchedInferencePipeline",
    "Segment",
    "TranscriptionInfo",
    "TranscriptionOptions",
    "VadOptions",
    "WhisperModel",
    "Word",
]

_TEMPERATURES = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
_MODELS_OWN_LIST = [-1]


class WhisperModel:
    """faster-whisper's model. Any number of threads may use one at once, whatever `num_workers` is."""

    def __init__(
        self,
        model_size_or_path: str | os.PathLike[str],
        device: str = "auto",
        device_index: int | Sequence[int] = 0,
        compute_type: str = "default",
        cpu_threads: int = 0,
        num_workers: int = 1,
        download_root: str | os.PathLike[str] | None = None,
        local_files_only: bool = False,
        files: Mapping[str, bytes | BinaryIO] | None = None,
        revision: str | None = None,
        use_auth_token: str | bool | None = None,
        **model_kwargs: Any,
    ) -> None:
        for name, value in model_kwargs.items():
            warn_ignored(name, value)
        precision, device = loading.precision_of(compute_type), loading.device_of(device, device_index)
        path = loading.folder_of(files, self) if files else Path(model_size_or_path)
        if not (files or os.path.exists(model_size_or_path)):  # noqa: PTH110 (Path("") is ".")
            with familiar_errors():
                download = DownloadOptions(download_root, local_files_only, revision, use_auth_token)
                path = model_folder(os.fspath(model_size_or_path), download)
        argument = ("compute_type", compute_type)
        self._model = model = load_as_asked(
            path, precision, argument, device=device, threads=cpu_threads or None
        )

        # The facts that programs read off faster-whisper's own parts.
        self.logger = get_logger()
        self.max_length = whisper_spec(model).dims.n_text_ctx
        kind, _, index = model.device.partition(":")
        self.model = SimpleNamespace(
            device=kind,
            device_index=[int(index or 0)],
            compute_type=FULL_NAMES[model.precision],
            is_multilingual=whisper_spec(model).tokenizer.multilingual,
            n_mels=whisper_spec(model).dims.n_mels,
        )
        self.feature_extractor = SimpleNamespace(
            sampling_rate=SAMPLE_RATE,
            hop_length=SAMPLES_PER_FRAME,
            chunk_length=WINDOW_S,
            n_samples=WINDOW_SAMPLES,
            nb_max_frames=WINDOW_FRAMES,
            time_per_frame=SAMPLES_PER_FRAME / SAMPLE_RATE,
        )

    @property
    def supported_languages(self) -> list[str]:
        return sorted(self._model.languages)

    def transcribe(
        self,
        audio: Audio,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        beam_size: int = 5,
        best_of: int = 5,
        patience: float = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        temperature: float | Sequence[float] = _TEMPERATURES,
        compression_ratio_threshold: float | None = 2.4,
        log_prob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        condition_on_previous_text: bool = True,
        prompt_reset_on_temperature: float = 0.5,
        initial_prompt: str | Iterable[int] | None = None,
        prefix: str | None = None,
        suppress_blank: bool = True,
        suppress_tokens: Sequence[int] | None = _MODELS_OWN_LIST,
        without_timestamps: bool = False,
        max_initial_timestamp: float = 1.0,
        word_timestamps: bool = False,
        prepend_punctuations: str = PREPEND_PUNCTUATIONS,
        append_punctuations: str = APPEND_PUNCTUATIONS,
        multilingual: bool = False,
        vad_filter: bool = False,
        vad_parameters: Mapping[str, Any] | VadOptions | None = None,
        max_new_tokens: int | None = None,
        chunk_length: int | None = None,
        clip_timestamps: str | Sequence[float] = "0",
        hallucination_silence_threshold: float | None = None,
        hotwords: str | None = None,
        language_detection_threshold: float | None = 0.5,
        language_detection_segments: int = 1,
    ) -> running.Transcription:
        """Read the recording and detect its language. The segments are made when they are asked for."""
        given = dict(locals())
        warn_if_changed(WhisperModel.transcribe, given, running.UNHONOURED)
        return running.run(self._model, given, clip_spans(clip_timestamps))

    def detect_language(
        self,
        audio: Audio | None = None,
        features: object = None,
        vad_filter: bool = False,
        vad_parameters: Mapping[str, Any] | VadOptions | None = None,
        language_detection_segments: int = 1,
        language_detection_threshold: float = 0.5,
    ) -> running.Detection:
        """Return the language, its probability, and that of each language."""
        if audio is None:
            raise OptionError("detect_language needs audio: stapes takes samples, and not features")
        speech = [read_mono(audio)]
        if vad_filter:
            running.checked_vad_options(vad_parameters)
            speech = running.speech_in(speech[0])
        return running.detect_language(
            self._model, speech, language_detection_segments, language_detection_threshold
        )


class BatchedInferencePipeline:
    def __init__(self, model: WhisperModel) -> None:
        self.model = model

    def transcribe(
        self,
        audio: Audio,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        beam_size: int = 5,
        best_of: int = 5,
        patience: float = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        temperature: float | Sequence[float] = _TEMPERATURES,
        compression_ratio_threshold: float | None = 2.4,
        log_prob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        condition_on_previous_text: bool = True,
        prompt_reset_on_temperature: float = 0.5,
        initial_prompt: str | Iterable[int] | None = None,
        prefix: str | None = None,
        suppress_blank: bool = True,
        suppress_tokens: Sequence[int] | None = _MODELS_OWN_LIST,
        without_timestamps: bool = True,
        max_initial_timestamp: float = 1.0,
        word_timestamps: bool = False,
        prepend_punctuations: str = PREPEND_PUNCTUATIONS,
        append_punctuations: str = APPEND_PUNCTUATIONS,
        multilingual: bool = False,
        vad_filter: bool = True,
        vad_parameters: Mapping[str, Any] | VadOptions | None = None,
        max_new_tokens: int | None = None,
        chunk_length: int | None = None,
        clip_timestamps: Sequence[Mapping[str, float]] | None = None,
        hallucination_silence_threshold: float | None = None,
        batch_size: int = 8,
        hotwords: str | None = None,
        language_detection_threshold: float | None = 0.5,
        language_detection_segments: int = 1,
    ) -> running.Transcription:
        """As `WhisperModel.transcribe`, but no window sees the text before it, so they share batches."""
        given = locals() | {"condition_on_previous_text": False}
        warn_if_changed(BatchedInferencePipeline.transcribe, given, running.UNHONOURED)
        clips: list[Span] = [(clip["start"], clip["end"]) for clip in clip_timestamps or ()]
        return running.run(self.model._model, given, clips or [(0, None)])
