"""Train the network with which the hallucination filter hears speech, and write it into the package.

It needs PyTorch and no Whisper model. Each member of the ensemble leaves out one fold of the speakers and
recordings, so that `fit_filter.py` can weigh answers on sound that their member never heard. Run that next.
"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import augmentation
import filter_data
import numpy as np
import torch
from augmentation import between_pauses, loud_cut
from common import argument_parser, note
from filter_data import FOLDS, VOCAL_SOUNDS, Example
from synthetic_sounds import NOISES, VOCAL
from torch.nn import functional

from stapes.ops import Floats
from stapes.vad.voice import voice_features
from stapes.vad.voice_network import TAPS, WEIGHTS

CUTS, FRAMES, WIDTH = 56_000, 100, 32
EPOCHS, BATCH = 7, 64
SMOOTHING = 0.002  # of the labels, as a cut of speech may hold only a breath
UNLABELLED = math.nan


class Cut(NamedTuple):
    features: Floats
    labels: tuple[float, float]
    """Whether it is speech, and whether it may hold a voice."""
    fold: int


def cuts(speech: Path) -> list[Cut]:
    random = np.random.default_rng(0)
    sounds = filter_data.sounds(speech, held_out=False)
    made_up, made_up_vocal = (filter_data.synthetic(kinds, 600, random) for kinds in (NOISES, VOCAL))
    short = filter_data.utterances(speech, held_out=False)
    spoken = short + filter_data.running_speech(speech)
    shares = (
        (0.42, spoken),
        (0.05, [one for one in short if one.kind in ("turn", "word")]),
        (0.05, [one for one in spoken if one.kind in ("talk", "meeting")]),
        (0.20, sounds),
        (0.12, [one for one in sounds if one.kind in VOCAL_SOUNDS]),
        (0.04, [one for one in sounds if one.kind == "music"]),
        (0.05, made_up),
        (0.07, made_up_vocal),
    )
    noises = filter_data.by_fold(sounds + made_up[:40])
    found = []
    for share, pool in shares:
        for index in random.integers(len(pool), size=round(share * CUTS)):
            one = pool[index]
            samples, labels = (speech_cut if one.language else sound_cut)(one, noises[one.fold], random)
            features = voice_features(samples if len(samples) < 36_000 else loud_cut(samples, 2, random))
            found.append(Cut(features[:FRAMES], labels, one.fold))
    return found


def speech_cut(
    one: Example, noises: Sequence[Floats], random: np.random.Generator
) -> tuple[Floats, tuple[float, float]]:
    is_lone = random.random() < 0.3
    samples = loud_cut(one.samples, random.uniform(0.3, 0.8 if is_lone else 2.2), random)
    if is_lone:
        samples = between_pauses(samples, random)
    if (choice := random.random()) < 0.15:
        return samples, (1, 1)
    if choice < 0.8:
        return augmentation.altered_speech(samples, noises, random), (1, 1)
    # So faint that it need not pass for speech, but the model must still be asked.
    samples = augmentation.through_channel(augmentation.in_another_voice(samples, random), random)
    return augmentation.mixed(samples, noises, random.uniform(-9, 0), random), (UNLABELLED, 1)


def sound_cut(
    one: Example, noises: Sequence[Floats], random: np.random.Generator
) -> tuple[Floats, tuple[float, float]]:
    samples = loud_cut(one.samples, random.uniform(0.3, 2.2), random)
    if random.random() < 0.15:
        samples = between_pauses(samples[:16_000], random)
    if random.random() < 0.9:
        samples = augmentation.altered_sound(samples, noises if one.is_vocal else [one.samples], random)
    # There are no real songs or screams to learn from, so no music or cry is taught to be without a voice.
    return samples, (0, 1 if one.kind in ("music", "tune") else UNLABELLED if one.is_vocal else 0)


class Network(torch.nn.Module):
    """One member of `stapes.vad.voice_network`, over a batch of cuts that are padded to one length."""

    def __init__(self, features: int) -> None:
        super().__init__()
        widths = [features, *[WIDTH] * (len(TAPS) - 1), 2]
        self.layers = torch.nn.ModuleList(
            torch.nn.Linear(len(taps) * widths[index], widths[index + 1]) for index, taps in enumerate(TAPS)
        )

    def forward(self, x: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        present = present[..., None]
        for index, (taps, layer) in enumerate(zip(TAPS, self.layers, strict=True)):
            reach, frames = max(taps), x.shape[1]
            padded = functional.pad(x * present, (0, 0, reach, reach))
            y = layer(torch.cat([padded[:, reach + tap : reach + tap + frames] for tap in taps], dim=2))
            if index + 1 < len(TAPS):
                x = y.relu() + (x if index else 0)
        return y.masked_fill(~present, -torch.inf).logsumexp(dim=1) - present.sum(dim=1).log()


def batches(chosen: list[Cut], random: np.random.Generator) -> list[tuple[torch.Tensor, ...]]:
    """Return the features, frames present and labels of shuffled batches, each of cuts of a like length."""
    order = np.argsort([len(one.features) for one in chosen] + random.uniform(0, 20, len(chosen)))
    found = []
    for start in random.permutation(range(0, len(order), BATCH)):
        features, labels, _ = zip(*(chosen[index] for index in order[start : start + BATCH]), strict=True)
        x = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(one) for one in features], batch_first=True)
        present = torch.arange(x.shape[1]) < torch.tensor([len(one) for one in features])[:, None]
        found.append((x, present, torch.tensor(labels, dtype=torch.float32)))
    return found


def train(every: list[Cut], left_out: int) -> Network:
    torch.manual_seed(left_out)
    random, network = np.random.default_rng(left_out), Network(every[0].features.shape[1])
    chosen = [one for one in every if one.fold != left_out]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, EPOCHS * -(-len(chosen) // BATCH))
    for _ in range(EPOCHS):
        for x, present, labels in batches(chosen, random):
            frames = torch.arange(0, x.shape[1] - 0.5, 2 ** random.uniform(-0.3, 0.3)).long()  # a new tempo
            kept = torch.rand(len(x), 1, x.shape[2]) > 0.1
            logits, known = network(x[:, frames] * kept, present[:, frames]), ~labels.isnan()
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(
                logits[known], (labels[known] - SMOOTHING).abs()
            ).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        unheard = batches([one for one in every if one.fold == left_out], random)
        wrong = torch.cat([((network(x, at) > 0).float() - labels).abs() for x, at, labels in unheard])
    speech, voice = wrong.nanmean(dim=0)
    note(
        f"member {left_out}, on the {len(wrong)} cuts that it left out: wrong on {speech:.1%} and {voice:.1%}"
    )
    return network


def save(members: list[Network]) -> None:
    """Write a record for each member, with a field for each tensor."""
    tables = [
        {
            f"{name}{index}": tensor.detach().numpy().T
            for index, layer in enumerate(member.layers)
            for name, tensor in layer.named_parameters()
        }
        for member in members
    ]
    record = [(name, "<f2", tensor.shape) for name, tensor in tables[0].items()]
    np.save(WEIGHTS, np.array([tuple(table.values()) for table in tables], record))


def main() -> None:
    args: argparse.Namespace = argument_parser(__doc__).parse_args()
    torch.set_num_threads(1)  # so that every sum has one order
    every = cuts(args.speech)
    save([train(every, fold) for fold in range(FOLDS)])
    note(f"wrote {WEIGHTS}")


if __name__ == "__main__":
    main()
