"""Train the network with which the hallucination filter hears speech, and write it into the package.

It needs PyTorch and no Whisper model. Each member of the ensemble leaves out one fold of the speakers and
recordings, so that `fit_filter.py` can weigh answers on sound that their member never heard. Run that next.
"""

import argparse
from pathlib import Path

import filter_data
import numpy as np
import torch
from common import argument_parser, note
from corpora import SAMPLE_RATE
from filter_data import FOLDS, VOCAL_SOUNDS, loud_cut
from torch.nn import functional

from stapes.ops import Floats
from stapes.vad.voice import voice_features
from stapes.vad.voice_network import TAPS, WEIGHTS

CUTS, FRAMES, WIDTH = 32_000, 100, 32
EPOCHS, BATCH = 8, 64
SMOOTHING = 0.002  # of the labels, as a cut of speech may hold only a breath

Cut = tuple[Floats, bool, int]
"""Its features, whether it is speech, and its fold."""


def cuts(speech: Path) -> list[Cut]:
    random = np.random.default_rng(0)
    sounds = filter_data.sounds(speech, held_out=False)
    made_up = [filter_data.synthetic_sound(index, random) for index in range(100, 400)]
    short = filter_data.utterances(speech, held_out=False)
    spoken = short + filter_data.running_speech(speech)
    words = [one for one in short if len(one.samples) < SAMPLE_RATE]
    vocal = [one for one in sounds if one.kind in VOCAL_SOUNDS]
    noises = [[one for one in sounds + made_up[:30] if one.fold == fold] for fold in range(FOLDS)]
    music = [one for one in sounds if one.kind == "music"]
    found = []
    for _ in range(CUTS):
        pools = (spoken, words, sounds, vocal, made_up, music)
        pool = pools[random.choice(len(pools), p=(0.46, 0.04, 0.27, 0.13, 0.05, 0.05))]
        one = pool[random.integers(len(pool))]
        samples = loud_cut(one.samples, random.uniform(0.3, 2.2), random)
        if random.random() < 0.85:
            alter = filter_data.altered_speech if one.language else filter_data.altered_sound
            samples = alter(samples, noises[one.fold], random)
        found.append((voice_features(samples)[:FRAMES], one.language is not None, one.fold))
    return found


class Network(torch.nn.Module):
    """One member of `stapes.vad.voice_network`, over a batch of cuts that are padded to one length."""

    def __init__(self, features: int) -> None:
        super().__init__()
        widths = [features, *[WIDTH] * (len(TAPS) - 1), 1]
        self.layers = torch.nn.ModuleList(
            torch.nn.Linear(len(taps) * widths[index], widths[index + 1]) for index, taps in enumerate(TAPS)
        )

    def forward(self, x: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        for index, (taps, layer) in enumerate(zip(TAPS, self.layers, strict=True)):
            reach, frames = max(taps), x.shape[1]
            padded = functional.pad(x * present[..., None], (0, 0, reach, reach))
            y = layer(torch.cat([padded[:, reach + tap : reach + tap + frames] for tap in taps], dim=2))
            x = y.relu() + (x if index else 0)
        return y[..., 0].masked_fill(~present, -torch.inf).logsumexp(dim=1) - present.sum(dim=1).log()


def batches(chosen: list[Cut], random: np.random.Generator) -> list[tuple[torch.Tensor, ...]]:
    """Return the features, frames present and labels of shuffled batches, each of cuts of a like length."""
    order = np.argsort([len(one[0]) + random.uniform(0, 20) for one in chosen])
    found = []
    for start in random.permutation(range(0, len(order), BATCH)):
        features, labels, _ = zip(*(chosen[index] for index in order[start : start + BATCH]), strict=True)
        x = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(one) for one in features], batch_first=True)
        present = torch.arange(x.shape[1]) < torch.tensor([len(one) for one in features])[:, None]
        found.append((x, present, torch.tensor(labels, dtype=torch.float32)))
    return found


def train(every: list[Cut], left_out: int) -> Network:
    torch.manual_seed(left_out)
    random, network = np.random.default_rng(left_out), Network(every[0][0].shape[1])
    chosen = [one for one in every if one[2] != left_out]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, EPOCHS * -(-len(chosen) // BATCH))
    for _ in range(EPOCHS):
        for x, present, labels in batches(chosen, random):
            logits = network(x * (torch.rand(len(x), 1, x.shape[2]) > 0.1), present)  # drops some features
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(logits, (labels - SMOOTHING).abs()).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        unheard = batches([one for one in every if one[2] == left_out], random)
        wrong = torch.cat([(network(x, present) > 0) != labels for x, present, labels in unheard])
    note(f"member {left_out}: wrong on {wrong.float().mean():.1%} of the {len(wrong)} cuts that it left out")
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
