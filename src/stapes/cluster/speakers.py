"""What a worker needs to tell speakers apart. Only the driver reads the samples and downloads weights."""

from pathlib import Path
from typing import Any

from stapes.checkpoints.speaker_models import CAMPPLUS, SEGMENTATION
from stapes.cluster.file_transfer import InputFile, ModelBundle
from stapes.diarization import Diarizer
from stapes.diarization.finder import SpeakerFinder
from stapes.options import Options
from stapes.util.voice_samples import voice_bytes


def for_workers(options: Options) -> tuple[list[ModelBundle], dict[str, Any]]:
    """Return the embedding and the segmentation network, and the options that replace those with paths."""
    # A mistake is then one line here, and not a failure of each worker in turn.
    SpeakerFinder(Diarizer(options.speaker_model, threads=1), options.voices)
    embedding = Path(options.speaker_model).expanduser() if options.speaker_model else CAMPPLUS.file()
    files = [InputFile.at(str(path)) for path in (embedding, SEGMENTATION.file())]
    return [ModelBundle(file.address, (file,)) for file in files], {
        "voices": voice_bytes(options.voices) or None
    }
