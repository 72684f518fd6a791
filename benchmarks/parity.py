"""Count the clips on which stapes, in float32, writes the same greedy tokens as Transformers."""

import sys
from collections.abc import Sequence
from pathlib import Path

import corpora
from common import argument_parser, checkpoint, note, positive, read_json, write_json
from corpora import Recording

MAX_NEW_TOKENS = 224
PROMPT = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
BATCH_SIZE = 10
REQUIRED_PERCENT = 98


def reference_tokens(name: str, clips: Sequence[Recording], cache: Path, threads: int) -> list[list[int]]:
    """Return Transformers' tokens without the prompt and the end token, from the cache if possible."""
    path = cache / "parity" / f"{name}.json"
    known = read_json(path)
    if missing := [clip for clip in clips if clip.name not in known]:
        import torch
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        torch.set_num_threads(threads)
        folder = checkpoint(name)
        processor = WhisperProcessor.from_pretrained(folder)
        model = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
        prompt = processor.tokenizer.convert_tokens_to_ids(PROMPT)
        end = model.generation_config.eos_token_id
        for first in range(0, len(missing), BATCH_SIZE):
            batch = missing[first : first + BATCH_SIZE]
            samples = [clip.samples() for clip in batch]
            mel = processor(samples, sampling_rate=corpora.SAMPLE_RATE, return_tensors="pt").input_features
            rows = model.generate(
                mel,
                language="en",
                task="transcribe",
                max_new_tokens=MAX_NEW_TOKENS,
                force_unique_generate_call=True,  # one window, returned with its prompt
            )
            for clip, row in zip(batch, rows.tolist(), strict=True):
                if row[: len(prompt)] != prompt:
                    raise SystemExit(f"Transformers prompted with {row[: len(prompt)]}, not {prompt}")
                known[clip.name] = [token for token in row[len(prompt) :] if token != end]
            write_json(path, known)
            note(f"{name}: Transformers has done {first + len(batch)} of {len(missing)}")
    return [known[clip.name] for clip in clips]


def stapes_tokens(name: str, clips: Sequence[Recording], threads: int) -> list[list[int]]:
    import stapes

    streams = stapes.load(name, threads=threads, precision="f32").stream_many(
        (clip.samples() for clip in clips),
        language="en",
        exact=True,
        vad="off",
        timestamps=False,
        beam_size=1,
        temperature=0,
        no_speech_threshold=None,
    )
    return [[token for part in stream.result().segments for token in part.tokens] for stream in streams]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--clips", type=positive, default=100, metavar="N", help="default: 100")
    parser.add_argument("--reference-only", action="store_true", help="only cache Transformers' tokens")
    args = parser.parse_args()

    short = [clip for clip in corpora.librispeech(args.speech) if clip.duration_s < 30]
    clips = corpora.spread(short, args.clips)
    passed = True
    for name in args.models:
        expected = reference_tokens(name, clips, args.cache, args.threads)
        if args.reference_only:
            continue
        found = stapes_tokens(name, clips, args.threads)
        differing = [row for row in zip(clips, expected, found, strict=True) if row[1] != row[2]]
        equal = len(clips) - len(differing)
        passed &= 100 * equal >= REQUIRED_PERCENT * len(clips)
        print(f"{name}: {equal}/{len(clips)} equal", flush=True)
        for clip, theirs, ours in differing:
            at = next(i for i in range(len(theirs) + 1) if theirs[i : i + 1] != ours[i : i + 1])
            print(
                f"  {clip.name}, token {at}: Transformers {theirs[at : at + 4]}, stapes {ours[at : at + 4]}"
            )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
