"""The report of a tuning run: its verdict, the model card, training.json and the plot of the loss."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import stapes
from stapes.checkpoints.formats.companions import write_json
from stapes.evaluate.scores import ErrorCounts, change_interval, rates
from stapes.train.export import ADAPTER_FOLDER
from stapes.train.preparation import Prepared
from stapes.train.trainer import History

FORMAT_VERSION = 1


class TuningOutcome(NamedTuple):
    base: str
    settings: dict[str, Any]
    prepared: Prepared
    history: History
    after: list[ErrorCounts]

    @property
    def languages(self) -> list[str]:
        return sorted({row.language for row in self.prepared.training_set.trained if row.language})

    @property
    def is_better(self) -> bool:
        return rates(self.after)[0] < rates(self.prepared.before)[0]

    def verdict(self) -> str:
        before, after = self.prepared.before, self.after
        change, interval = rates(after)[0] - rates(before)[0], change_interval(before, after)
        words = f"{change:+.1f} points of word error"
        if interval:
            words += " (95% interval {:+.1f} to {:+.1f})".format(*interval)
        if not self.is_better:
            return f"The tuned model is no better than the one it came from: {words}."
        if interval is None or interval[1] >= 0:
            return f"The tuned model seems better, but on so few rows that may be chance: {words}."
        return f"The tuned model is better: {words}."


def write_model_card(outcome: TuningOutcome, folder: Path) -> None:
    """Write README.md, training.json and loss.png. None holds a text, a speaker or a path of the data."""
    facts = _facts(outcome)
    write_json(folder / "training.json", facts)
    _plot(outcome.history).savefig(folder / "loss.png")
    (folder / "README.md").write_text(_readme(outcome, facts), encoding="utf-8")


def _facts(outcome: TuningOutcome) -> dict[str, Any]:
    trained, held_out, _ = outcome.prepared.training_set
    return {
        "format_version": FORMAT_VERSION,
        "stapes": stapes.__version__,
        "base_model": Path(outcome.base).name if Path(outcome.base).is_absolute() else outcome.base,
        "languages": outcome.languages,
        "data": {
            name: {"rows": len(rows), "seconds": round(sum(row.duration_s for row in rows), 1)}
            for name, rows in (("training", trained), ("validation", held_out))
        },
        "scores": {
            name: dict(zip(("wer", "cer"), rates(errors), strict=True))
            for name, errors in (("before", outcome.prepared.before), ("after", outcome.after))
        },
        "settings": outcome.settings,
        "best_step": outcome.history.best_step,
        "losses": outcome.history.losses,
        "validation_losses": outcome.history.validation_losses,
    }


def _readme(outcome: TuningOutcome, facts: dict[str, Any]) -> str:
    head = {"library_name": "transformers", "pipeline_tag": "automatic-speech-recognition"}
    header = head | {"language": facts["languages"], "tags": ["whisper", "stapes"]}
    if facts["base_model"] == outcome.base:  # the hub takes only its own ids
        header["base_model"] = outcome.base
    adapter = f" `{ADAPTER_FOLDER}/` holds the same change as a PEFT adapter." * (
        outcome.settings["method"] == "lora"
    )
    lines = [
        "---",
        *(f"{key}: {json.dumps(value)}" for key, value in header.items()),
        "---\n",
        f"# {facts['base_model']}, tuned\n",
        f"Made by `stapes finetune` {facts['stapes']}. It loads in stapes and in Transformers.{adapter}\n",
        "## Data\n\n| Part | Rows | Minutes |\n| --- | --- | --- |",
        *(f"| {name} | {one['rows']} | {one['seconds'] / 60:.1f} |" for name, one in facts["data"].items()),
        "\n## Scores\n",
        f"On the validation rows, which also chose the step to keep: {facts['best_step']}.\n",
        "| Model | Word error | Character error |\n| --- | --- | --- |",
        *(f"| {name} | {one['wer']:.1f}% | {one['cer']:.1f}% |" for name, one in facts["scores"].items()),
        f"\n{outcome.verdict()}\n\n![The loss at each step](loss.png)\n",
        "## Settings\n\n| Setting | Value |\n| --- | --- |",
        *(f"| {name} | {json.dumps(value)} |" for name, value in outcome.settings.items()),
    ]
    return "\n".join(lines) + "\n"


def _plot(history: History) -> Figure:
    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes, steps = figure.subplots(), np.arange(1, len(history.losses) + 1)
    kernel = np.ones(1 + len(steps) // 20)
    smooth = np.convolve(history.losses, kernel, "same") / np.convolve(np.ones(len(steps)), kernel, "same")
    axes.plot(steps, history.losses, color="C0", alpha=0.25, linewidth=0.8)
    axes.plot(steps, smooth, color="C0", label="training, with augmentation")
    axes.plot(
        list(history.validation_losses),
        list(history.validation_losses.values()),
        "o-",
        color="C1",
        label="validation",
    )
    axes.axvline(history.best_step, color="grey", linestyle=":", label="kept")
    axes.set(xlabel="step", ylabel="loss per token", ylim=(0, None))
    axes.legend(frameon=False)
    return figure
