"""Time a training step beside Transformers with PEFT, or find what an hour of audio costs to tune on.

In the race, both sides take the same batches of the Italian prompts, with the same targets and the same
LoRA, in turns. A step is the forward and backward pass, clipping and AdamW; the mels are made beforehand.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from common import argument_parser, checkpoint, positive

import stapes
from stapes.checkpoints import locate, read_checkpoint
from stapes.datasets.loading import read_rows
from stapes.datasets.rows import Row
from stapes.datasets.samples import SampleReader
from stapes.engines import ModelSpec
from stapes.train.augment import Augmenter
from stapes.train.distributed import ProcessGroup, choose_dtype
from stapes.train.examples import Example, ExampleBuilder
from stapes.train.model import TrainingModel
from stapes.train.options import Augmentation, Tuning
from stapes.train.parameters import LORA_SCALE, Parameters
from stapes.train.replay import ReplayGenerator
from stapes.train.trainer import STEPS_PER_PADDING, Trainer, TrainingSet

CPU = torch.device("cpu")
BATCH = Tuning.batch_size


class Setting:
    def __init__(self, model: str, threads: int) -> None:
        self.model, self.base, self.reader = model, read_checkpoint(locate(model)), SampleReader()
        self.spec = ModelSpec.of(self.base)
        self.builder = ExampleBuilder(self.spec, self.reader, Augmenter(Augmentation(), [], self.reader))
        self.loaded = stapes.load(model, threads=threads)
        self.owners, self.dtype = self.loaded.scheduler.engine.padding.owners, choose_dtype("auto", CPU)


class Runner:
    def __init__(self, trained: Sequence[torch.Tensor], backward: Callable[[Sequence[Example], int], float]):
        self.trained, self._backward, self.seconds, self.losses = trained, backward, 0.0, []
        self._optimiser = torch.optim.AdamW(trained, 1e-4, fused=True)

    def step(self, batch: Sequence[Example], number: int) -> None:
        began = time.perf_counter()
        self.losses.append(self._backward(batch, number))
        torch.nn.utils.clip_grad_norm_(self.trained, 1.0)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self.seconds += time.perf_counter() - began


def peer(setting: Setting, frozen_encoder: bool, batches: Sequence[Sequence[Example]]) -> Runner:
    from peft import LoraConfig, get_peft_model
    from torch.nn.utils.rnn import pad_sequence
    from transformers import WhisperForConditionalGeneration

    modules = rf".*{'decoder' if frozen_encoder else 'coder'}\..*(_proj|fc\d)"
    config = LoraConfig(r=Tuning.rank, lora_alpha=LORA_SCALE * Tuning.rank, target_modules=modules)
    model = get_peft_model(WhisperForConditionalGeneration.from_pretrained(checkpoint(setting.model)), config)

    def inputs(batch: Sequence[Example]) -> dict[str, torch.Tensor]:
        mel = np.stack([np.pad(one.mel, ((0, 3000 - len(one.mel)), (0, 0)), "edge").T for one in batch])
        labels = [torch.tensor(np.where(one.spans[:, 1], one.spans[:, 0], -100)).long() for one in batch]
        return {
            "input_features": torch.from_numpy(mel),
            "decoder_input_ids": pad_sequence([torch.tensor(one.tokens).long() for one in batch], True),
            "labels": pad_sequence(labels, True, -100),
        }

    ready = list(map(inputs, batches))

    def backward(_: Sequence[Example], number: int) -> float:
        with nullcontext() if setting.dtype == torch.float32 else torch.autocast("cpu", setting.dtype):
            loss = model(**ready[number], use_cache=False).loss
        loss.backward()
        return loss.item()

    return Runner([one for one in model.parameters() if one.requires_grad], backward)


def ours(setting: Setting, frozen_encoder: bool, thin: bool, cache: Path | None = None) -> Runner:
    parameters = Parameters(setting.base, Tuning(freeze_encoder=frozen_encoder), CPU, setting.dtype)
    network = TrainingModel(parameters, setting.owners if thin else None, cache)

    def backward(batch: Sequence[Example], number: int) -> float:
        if number % STEPS_PER_PADDING == 0:
            network.refresh_padding()
        total = 0.0
        for index, examples in enumerate(network.micro_batches(batch)):
            loss = network.loss(examples, f"{number}-{index}") / sum(one.n_targets for one in batch)
            loss.backward()
            total += loss.item()
        return total

    return Runner(list(parameters.trained.values()), backward)


def race(setting: Setting, rows: Sequence[Row], steps: int) -> None:
    # Evenly through the rows by length, so that few batches stand for the whole corpus.
    ranked = sorted(rows, key=lambda row: row.duration_s)
    picked = [ranked[(2 * n + 1) * len(rows) // (2 * steps * BATCH)] for n in range(steps * BATCH)]
    batches = [list(map(setting.builder.plain, picked[n::steps])) for n in range(steps)]
    print(f"{setting.model}, {setting.dtype}: clips of {np.mean([row.duration_s for row in picked]):.2f} s")
    with tempfile.TemporaryDirectory() as cache:
        for frozen in (False, True):
            runners = {
                "Transformers with PEFT": peer(setting, frozen, batches),
                "stapes, whole windows": ours(setting, frozen, thin=False),
                "stapes, stored padding": ours(setting, frozen, thin=True),
            }
            if frozen:
                runners["stapes, and encoder cached"] = cached = ours(setting, True, True, Path(cache))
                for number, batch in enumerate(batches):  # the first epoch fills the cache
                    cached.step(batch, number)
            assert len({sum(one.numel() for one in runner.trained) for runner in runners.values()}) == 1
            for runner in runners.values():
                runner.step(batches[0], 0)
                runner.seconds = 0
            for number, batch in enumerate(batches):
                for runner in runners.values():
                    runner.step(batch, number)
            print("LoRA on the decoder" if frozen else "LoRA on all layers")
            for name, runner in runners.items():
                ratio = runners["Transformers with PEFT"].seconds / runner.seconds
                step_s, loss = runner.seconds / steps, runner.losses[0]
                print(f"  {name:28}{step_s:7.3f} s {ratio:6.1f}x  first loss {loss:.3f}", flush=True)


def cost(setting: Setting, rows: Sequence[Row], steps: int, tuning: Tuning, threads: int) -> None:
    """Print an epoch's time and memory, scaled up from real steps with augmentation and replay."""
    rows = sorted(rows, key=lambda row: row.duration_s)[
        len(rows) // (2 * steps * BATCH) :: len(rows) // (steps * BATCH)
    ]
    rows = rows[: steps * BATCH]
    replay = ReplayGenerator(setting.spec, rows, setting.reader, 0)
    training_set = TrainingSet(rows, rows[:1], replay.collect(setting.loaded, steps, lambda _: None))
    del setting.loaded
    network = TrainingModel(Parameters(setting.base, tuning, CPU, setting.dtype), setting.owners)
    run = Trainer(network, training_set, setting.builder, replay, tuning, ProcessGroup(CPU, threads)).run()
    next(run)
    began = time.perf_counter()
    for _ in range(steps):
        next(run)
    minutes = 60 * (time.perf_counter() - began) / sum(row.duration_s for row in rows)
    # The largest pass that any data can bring sets the memory.
    longest = setting.builder.plain(rows[-1])
    longest = longest._replace(mel=np.resize(longest.mel, (3000, longest.mel.shape[1])))
    network.loss(next(network.micro_batches([longest] * BATCH))).backward()
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"{setting.model}, {tuning.method}: {minutes:.1f} minutes a pass over an hour, {peak_gb:.1f} GB")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("what", choices=("race", "lora", "full"), help="the race, or the cost of a method")
    parser.add_argument("--steps", type=positive, default=STEPS_PER_PADDING)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    rows = read_rows(arguments.speech / "prompts", splits=("train",), language="it")
    for model in arguments.models:
        setting = Setting(model, arguments.threads)
        if arguments.what == "race":
            race(setting, rows, arguments.steps)
        else:
            cost(setting, rows, arguments.steps, Tuning(method=arguments.what), arguments.threads)


if __name__ == "__main__":
    main()
