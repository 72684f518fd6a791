"""Measure what a glossary does in each script: one of terms that nobody says, and one of terms that are said.

It calls only the public library, so another release's Python can run it. Transcripts are kept in `--cache`
under `--label`. The exit status is 1 if unsaid terms change a script's error by more than 3%.
"""

import random
import re
import sys
import time
import unicodedata
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path
from typing import Any

import corpora
from common import argument_parser, positive, read_json, write_json

import stapes

MOST_CHANGE = 3.0  # percent of the error
KINDS = ("none", "unsaid", "said")
UNSAID_TERMS, LARGE_LOCALE, LONGEST_S = 5, 20, 12.0
REPORTED_CHINESE = ["阿里巴巴", "腾讯", "深圳", "鸿蒙", "魏鹏"]
# Where each character is a syllable, a term is this many of them from the middle of a clause.
TERM_LENGTHS = {"zh": 3, "yue": 3, "ja": 4}
SCRIPT_NAMES = {"zh": "Chinese", "yue": "Chinese", "ja": "Japanese"}

Row = dict[str, Any]


def words(text: str) -> list[str]:
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()


def letters(text: str) -> str:
    """Return what is scored, which is alike for the two scripts of Chinese."""
    from opencc import OpenCC

    text = "".join(words(unicodedata.normalize("NFKC", text).lower()))
    return OpenCC("t2s").convert(text) if re.search("[一-鿿]", text) else text


def script(row: Row) -> str:
    if row["corpus"] == "librispeech":
        return "LibriSpeech"
    names = Counter(unicodedata.name(c).split()[0] for c in row["text"] if c.isalpha())
    return SCRIPT_NAMES.get(row["language"], names.most_common(1)[0][0].title())


def said_term(row: Row) -> str:
    """Return the clip's longest word, which is mostly a name or a rare one."""
    parts = words(row["text"])
    if row["language"] == "th":
        import budoux

        parts = [word for part in parts for word in budoux.load_default_thai_parser().parse(part)]
    longest = max(parts, key=len)
    if length := TERM_LENGTHS.get(row["language"]):
        return longest[max(0, (len(longest) - length) // 2) :][:length]
    return longest.lower() if row["text"].isupper() else longest


def glossaries(row: Row, rows: list[Row]) -> dict[str, list[str]]:
    """Return no terms; other clips' terms in the same language; and those with the clip's own."""
    alike = (
        one for one in rows if (one["language"], one.get("locale")) == (row["language"], row.get("locale"))
    )
    others = sorted(term for term in {*map(said_term, alike)} if term.lower() not in row["text"].lower())
    unsaid = random.Random(row["audio"].name).sample(others, min(len(others), UNSAID_TERMS))
    unsaid += REPORTED_CHINESE * (row.get("locale") == "zh-CN")
    return {"none": [], "unsaid": unsaid, "said": [*unsaid, said_term(row)]}


def load_rows(speech: Path) -> list[Row]:
    return [
        row
        | {"audio": speech / corpus / row["audio"], "language": row.get("language", "en"), "corpus": corpus}
        for corpus in ("multilingual", "librispeech")
        for row in corpora.manifest(speech / corpus)
    ]


def chosen(rows: list[Row], tuning: bool, most: int) -> dict[str, list[Row]]:
    """Return each script's clips. The even ones of LibriSpeech and of each large locale are for tuning."""
    locales, scripts = defaultdict(list), defaultdict(list)
    for row in rows:
        if row["duration"] < LONGEST_S:
            locales[row["corpus"], row["language"], row.get("locale")].append(row)
    for clips in locales.values():
        is_large = len(clips) >= LARGE_LOCALE
        for row in clips[not tuning :: 2] if is_large else clips * (not tuning):
            scripts[script(row)].append(row)
    return {name: corpora.spread(clips, most) for name, clips in sorted(scripts.items())}


def errors(row: Row, text: str) -> int:
    from stapes.evaluate.scores import wrong_characters

    return wrong_characters(letters(row["text"]), letters(text))


def report(name: str, clips: list[Row], texts: dict[str, list[str]]) -> float:
    """Print a script's row of the table, and return the change that unsaid terms make, in percent."""
    length = sum(len(letters(row["text"])) for row in clips)
    wrong = {kind: sum(map(errors, clips, found)) for kind, found in texts.items()}
    terms = [letters(said_term(row)) for row in clips]
    hits = {
        kind: sum(term in letters(text) for term, text in zip(terms, texts[kind], strict=True))
        for kind in texts
    }
    cells = [f"{kind} {100 * wrong[kind] / length:.1f}%, {hits[kind]} terms" for kind in texts]
    change = 100 * (wrong["unsaid"] / wrong["none"] - 1) if {"none", "unsaid"} <= wrong.keys() else 0.0
    print(f"| {name} | {len(clips)} |", " | ".join(cells), f"| {change:+.1f}% |", flush=True)
    return change


def main() -> int:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--label", default="current", help="names the cached transcripts: give each version its own")
    add("--clips", type=positive, default=1000, metavar="N", help="the most of one script")
    add("--scripts", nargs="+", metavar="NAME", help="default: all")
    add("--glossaries", nargs="+", choices=KINDS, default=KINDS)
    add("--tuning", action="store_true", help="take the clips on which the bonus was set, and no others")
    add("--no-fallback", action="store_true", help="decode only at temperature 0")
    args = parser.parse_args()
    rows, changes = load_rows(args.speech), []
    options = {"temperature": 0} if args.no_fallback else {}
    for name in args.models:
        path = args.cache / "glossary" / f"{args.label}-{name}{'-cold' * args.no_fallback}.json"
        model, kept = stapes.load(name, threads=args.threads), read_json(path)
        cpu_s: Counter[str] = Counter()
        known = [row for row in rows if row["language"].replace("yue", "zh") in model.languages]
        for title, clips in chosen(known, args.tuning, args.clips).items():
            if args.scripts and title not in args.scripts:
                continue
            texts = defaultdict(list)
            for row, kind in product(clips, args.glossaries):
                if (key := f"{kind} {row['audio'].name}") not in kept:
                    language = "zh" if row["language"] == "yue" else row["language"]
                    terms, started = glossaries(row, rows)[kind], time.process_time()
                    text = model.transcribe(row["audio"], language=language, glossary=terms, **options).text
                    kept[key] = text, time.process_time() - started
                texts[kind].append(kept[key][0])
                cpu_s[kind] += kept[key][1]
            write_json(path, kept)
            changes.append(report(title, clips, texts))
        print(name, "CPU seconds:", {kind: round(seconds, 1) for kind, seconds in cpu_s.items()})
    return int(max(map(abs, changes)) > MOST_CHANGE)


if __name__ == "__main__":
    sys.exit(main())
