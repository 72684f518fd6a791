"""Compare the error rates of settings with that of a reference setting, clip by clip.

A setting is `defaults`, or options of stapes.load() and transcribe(), as in
`precision=bf16,beam_size=1,temperature=[0,0.4]`, or a peer with its own defaults:
`engine=openvino`, `engine=faster-whisper` or `engine=faster-whisper-batched`,
with `beam_size` if not stapes' default.
The exit status is 1 if one of stapes' settings is outside the budget.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import corpora
from common import MODELS, argument_parser, positive
from corpora import Recording
from hypotheses import Hypothesis, Setting, hypotheses
from scoring import Difference, Score, character_score, compare, error_percent, word_score

from stapes.errors import OptionError

WORD_BUDGET_POINTS, LARGE_WORD_BUDGET_POINTS = 0.5, 0.2
CHARACTER_BUDGET_PERCENT = 5.0


@dataclass(frozen=True)
class Corpus:
    recordings: Callable[[Path], list[Recording]]
    by_character: bool = False

    def score(self, recording: Recording, hypothesis: str) -> Score:
        if self.by_character:
            return character_score(recording.text, hypothesis, recording.language)
        return word_score(recording.text, hypothesis)


CORPORA = {
    "librispeech": Corpus(corpora.librispeech),
    "multilingual": Corpus(corpora.multilingual, by_character=True),
    "long": Corpus(corpora.long),
    "chapters": Corpus(corpora.chapters),
    "calls": Corpus(corpora.calls),
    "short-babble": Corpus(
        lambda speech: [
            one for one in corpora.under_babble(corpora.librispeech(speech)) if one.duration_s < 15
        ]
    ),
    "packed": Corpus(lambda speech: corpora.packed(corpora.librispeech(speech))),
    "packed-babble": Corpus(lambda speech: corpora.under_babble(corpora.packed(corpora.librispeech(speech)))),
    "packed-multilingual": Corpus(
        lambda speech: corpora.packed(corpora.multilingual(speech)), by_character=True
    ),
}


@dataclass(frozen=True)
class Run:
    setting: Setting
    hypotheses: list[Hypothesis]
    scores: list[Score]


def print_table(model: str, corpus: Corpus, reference: Run, runs: Sequence[Run]) -> bool:
    """Print one line for each run; return whether all of stapes' are inside the budget."""
    points = WORD_BUDGET_POINTS if model.removesuffix(".en") in MODELS else LARGE_WORD_BUDGET_POINTS
    budget, unit = (CHARACTER_BUDGET_PERCENT, "%") if corpus.by_character else (points, " points")
    if reference.setting.engine != "stapes":
        budget = 0  # against a peer, the aim is to be no worse
    print(
        f"| Setting | {'Character' if corpus.by_character else 'Word'} error | Change (95% interval) "
        f"| Change without loops | Loops | Time | Budget of {budget:g}{unit} |\n" + "| --- " * 7 + "|"
    )

    def line(run: Run, change: str, without_loops: str, verdict: str) -> None:
        loops, seconds = sum(s.looped for s in run.scores), sum(h.seconds for h in run.hypotheses)
        print(
            f"| {run.setting.text} | {error_percent(run.scores):.2f}% | {change} | {without_loops} "
            f"| {loops} | {seconds:.1f} s | {verdict} |"
        )

    def shown(change: Difference) -> str:
        return f"{change.value:+.2f}{unit} ({change.low:+.2f} to {change.high:+.2f})"

    line(reference, "", "", "reference")
    passed = True
    for run in runs:
        pairs = list(zip(reference.scores, run.scores, strict=True))
        change = compare(pairs, corpus.by_character)
        loopless = [pair for pair in pairs if not (pair[0].looped or pair[1].looped)]
        verdict = "inside" if change.value <= budget else "OUTSIDE"
        if change.low <= budget < change.high:
            verdict += ", but the interval spans it"
        if run.setting.engine == "stapes":
            passed &= change.value <= budget
        else:
            verdict = "a peer"
        line(run, shown(change), shown(compare(loopless, corpus.by_character)) if loopless else "", verdict)
    return passed


def print_worst(recordings: Sequence[Recording], reference: Run, run: Run, count: int) -> None:
    extra = [new.errors - old.errors for old, new in zip(reference.scores, run.scores, strict=True)]
    for index in sorted(range(len(extra)), key=lambda index: -abs(extra[index]))[:count]:
        if extra[index]:
            print(f"\n{recordings[index].name}: {extra[index]:+d} errors with {run.setting.text}")
            print(f"  said:      {recordings[index].text}")
            print(f"  reference: {reference.hypotheses[index].text}")
            print(f"  setting:   {run.hypotheses[index].text}")


def measure(args: argparse.Namespace, model: str, corpus_name: str) -> bool:
    corpus = CORPORA[corpus_name]
    recordings = corpus.recordings(args.speech)[:: args.every]
    recordings = [one for one in recordings if not args.languages or one.language in args.languages]

    def run(setting: Setting, tag: str) -> Run:
        results = hypotheses(model, setting, recordings, tag=tag, cache=args.cache, threads=args.threads)
        return Run(
            setting, results, [corpus.score(r, h.text) for r, h in zip(recordings, results, strict=True)]
        )

    reference = run(args.reference, args.reference_tag)
    runs = [] if args.reference_only else [run(setting, args.tag) for setting in args.settings]
    minutes = sum(recording.duration_s for recording in recordings) / 60
    print(f"\n{model} on {corpus_name}: {len(recordings)} recordings, {minutes:.0f} minutes\n")
    passed = print_table(model, corpus, reference, runs)
    for other in runs:
        print_worst(recordings, reference, other, args.worst)
    sys.stdout.flush()
    return passed


def _setting(text: str) -> Setting:
    try:
        return Setting.parse(text)
    except (ValueError, TypeError, OptionError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def main() -> int:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--corpora", nargs="+", choices=CORPORA, default=["librispeech", "multilingual"])
    add("--setting", type=_setting, action="append", dest="settings", metavar="SETTING", help="repeatable")
    add("--reference", type=_setting, default="exact=true,precision=f32,vad=off", help="default: %(default)s")
    add("--tag", default="default", help="names the cache; use a new one whenever the code changes")
    add("--reference-tag", default="default", help="the same for the reference, which is slow to redo")
    add("--reference-only", action="store_true", help="run only the reference")
    add("--every", type=positive, default=1, metavar="N", help="take every Nth recording")
    add("--languages", nargs="+", metavar="CODE", help="of those recordings, take only these languages'")
    add("--worst", type=positive, default=0, metavar="N", help="print the N recordings that differ most")
    args = parser.parse_args()
    args.settings = args.settings or [Setting.parse("defaults")]
    passed = [measure(args, model, corpus) for model in args.models for corpus in args.corpora]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
