"""sherpa-onnx's diarization, on the same two networks. Its turns are cached, as it is slow."""

import sys
import time
import warnings
from functools import cached_property
from pathlib import Path

from common import HERE, note, read_json, write_json
from conversations import Conversation, Turn

from stapes.checkpoints.speaker_models import SEGMENTATION

SEGMENTATION_METADATA = {
    "model_type": "pyannote-segmentation-3.0",
    "window_size": 160_000,
    "receptive_field_size": 991,
    "receptive_field_shift": 270,
    "num_speakers": 3,
    "powerset_max_classes": 2,
    "num_classes": 7,
}
EMBEDDING_METADATA = {
    "framework": "3d-speaker",
    "output_dim": 192,
    "normalize_samples": 1,
    "feature_normalize_type": "global-mean",
    "language": "Chinese-English",
}


class Sherpa:
    def __init__(self, folder: Path, checkpoint: Path, threads: int) -> None:
        self._folder, self._checkpoint, self._threads = folder, checkpoint, threads

    def diarize(self, conversation: Conversation, threshold: float) -> tuple[list[Turn], float]:
        """Return the turns, and the CPU seconds that they took."""
        path = self._folder / f"{conversation.name}-{threshold}-{self._threads}.json"
        if not path.exists():
            import sherpa_onnx as sherpa

            note(f"sherpa-onnx at {threshold}: {conversation.name}")
            segmentation, embedding = map(str, self._models)
            config = sherpa.OfflineSpeakerDiarizationConfig(
                sherpa.OfflineSpeakerSegmentationModelConfig(
                    sherpa.OfflineSpeakerSegmentationPyannoteModelConfig(segmentation),
                    num_threads=self._threads,
                ),
                sherpa.SpeakerEmbeddingExtractorConfig(embedding, num_threads=self._threads),
                sherpa.FastClusteringConfig(threshold=threshold),
            )
            diarizer, samples = sherpa.OfflineSpeakerDiarization(config), conversation.samples()
            start_s = time.process_time()
            found = diarizer.process(samples).sort_by_start_time()
            turns = [(turn.start, turn.end, str(turn.speaker)) for turn in found]
            write_json(path, {"turns": turns, "cpu_s": time.process_time() - start_s})
        cached = read_json(path)
        return [tuple(turn) for turn in cached["turns"]], cached["cpu_s"]

    @cached_property
    def _models(self) -> tuple[Path, Path]:
        segmentation, embedding = self._folder / "segmentation.onnx", self._folder / "campplus.onnx"
        if not embedding.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            _label(SEGMENTATION.file(), segmentation, SEGMENTATION_METADATA)
            _label(_export(self._checkpoint, self._folder / "export.onnx"), embedding, EMBEDDING_METADATA)
        return segmentation, embedding


def _export(checkpoint: Path, path: Path) -> Path:
    import torch

    sys.path.append(str(HERE.parent))
    from tests.support.torch_campplus import TorchCamPlusPlus

    with warnings.catch_warnings(action="ignore"):
        options = {"input_names": ["x"], "dynamic_axes": {"x": [0, 1]}, "opset_version": 13, "dynamo": False}
        torch.onnx.export(TorchCamPlusPlus(checkpoint), torch.zeros(1, 345, 80), path, **options)
    return path


def _label(source: Path, target: Path, metadata: dict[str, object]) -> None:
    import onnx

    model = onnx.load(source)
    onnx.helper.set_model_props(
        model, {key: str(value) for key, value in metadata.items()} | {"sample_rate": "16000"}
    )
    onnx.save(model, target)
