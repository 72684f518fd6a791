"""One call of `transcribe`: what is known at once, and the segments that come when they are asked for."""

from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from stapes import results
from stapes.api import Model
from stapes.audio.chunks import Samples
from stapes.compat import arguments
from stapes.compat.arguments import Span, warn_ignored
from stapes.compat.faster_whisper.records import (
    Segment,
    TranscriptionInfo,
    TranscriptionOptions,
    VadOptions,
    Word,
)
from stapes.compat.samples import read_mono
from stapes.compat.spans import (
    FRAMES_PER_S,
    WINDOW_SAMPLES,
    part,
    segments_of,
    windows_of,
    with_progress,
)
from stapes.languages import language_code
from stapes.options import Options
from stapes.units import SAMPLE_RATE, WINDOW_S
from stapes.util.notices import muted
from stapes.vad import make_detector

Detection = tuple[str, float, list[tuple[str, float]]]
Transcription = tuple[Generator[Segment, None, None], TranscriptionInfo]

UNHONOURED = (
    "repetition_penalty",
    "no_repeat_ngram_size",
    "prompt_reset_on_temperature",
    "prefix",
    "suppress_blank",
    "max_initial_timestamp",
    "prepend_punctuations",
    "append_punctuations",
    "max_new_tokens",
    "hallucination_silence_threshold",
    "batch_size",
)


def run(model: Model, given: Mapping[str, Any], clips: Sequence[Span]) -> Transcription:
    """Return lazy segments and the `TranscriptionInfo`. `given` holds every argument of the call."""
    filtered = bool(given["vad_filter"]) and clips == [(0, None)]  # as in faster-whisper, clips come first
    vad_options = checked_vad_options(given["vad_parameters"]) if filtered else None
    options = _options(model, given, filtered)
    with muted():  # the same warnings come again with the work
        model.check_options(**options)  # before the recording is read
    samples = read_mono(given["audio"])
    speech = speech_in(samples) if filtered else [samples]
    language, probability, probs = options["language"], 1.0, None
    if language is None:
        from_start = speech if filtered else [part(samples, (clips[0][0], None))]
        settings = given["language_detection_segments"], given["language_detection_threshold"]
        language, probability, probs = detect_language(model, from_start, *settings)

    # The pipeline has no option for a shorter window or a language for each, but a clip can have both.
    multilingual = given["multilingual"] and len(model.languages) > 1
    longest_s = _chunk_length(given["chunk_length"])
    spans = windows_of(samples, clips, longest_s) if multilingual or longest_s < WINDOW_S else clips
    if multilingual:
        options["language"] = None
    elif options["language"] is None:  # with the filter come the checks, which follow a lasting change
        options["language"] = f"auto,{language}" if filtered else language
    segments = segments_of(model, samples, spans, options)
    echoed = {**given, "temperatures": options["temperature"]}
    info = TranscriptionInfo(
        language=language_code(language),
        language_probability=probability,
        duration=len(samples) / SAMPLE_RATE,
        duration_after_vad=sum(map(len, speech)) / SAMPLE_RATE,
        all_language_probs=probs,
        transcription_options=TranscriptionOptions(*(echoed[f.name] for f in fields(TranscriptionOptions))),
        vad_options=vad_options,
    )
    return _converted(segments, info.duration, given["log_progress"]), info


def _options(model: Model, given: Mapping[str, Any], filtered: bool) -> dict[str, Any]:
    prompts = (arguments.prompt_text(model, given[name]) for name in ("hotwords", "initial_prompt"))
    return {
        **arguments.language_and_task(model, given["language"], given["task"]),
        **arguments.thresholds(
            given["compression_ratio_threshold"], given["log_prob_threshold"], given["no_speech_threshold"]
        ),
        "prompt": " ".join(prompts),
        "vad": "energy" if filtered else "off",
        "beam_size": given["beam_size"],
        "best_of": given["best_of"],
        "patience": given["patience"],
        # CTranslate2 divides by the length to this power, and the power 1 is our default.
        "length_penalty": None if given["length_penalty"] == 1 else given["length_penalty"],
        "temperature": arguments.temperatures(given["temperature"]),
        "suppress_tokens": arguments.token_ids(given["suppress_tokens"]),
        "timestamps": not given["without_timestamps"],
        "word_timestamps": bool(given["word_timestamps"]),
        "condition_on_previous_text": bool(given["condition_on_previous_text"]),
    }


def _chunk_length(seconds: float | None) -> float:
    if seconds and not 1 <= seconds <= WINDOW_S:
        warn_ignored("chunk_length", seconds, f"a window is 1 to {WINDOW_S} s long")
        return WINDOW_S
    return seconds or WINDOW_S


def checked_vad_options(parameters: Mapping[str, Any] | VadOptions | None) -> VadOptions:
    options = parameters if isinstance(parameters, VadOptions) else VadOptions(**(parameters or {}))
    usual = asdict(VadOptions())
    if changed := [name for name, value in asdict(options).items() if value != usual[name]]:
        reason = f"stapes finds speech with a detector of its own, which takes no {' or '.join(changed)}"
        warn_ignored("vad_parameters", parameters, reason)
    return options


def speech_in(samples: Samples) -> list[Samples]:
    """Return the stretches of speech that the default VAD keeps.

    The pipeline finds them again, but lazily: `duration_after_vad` and the language are due before the first
    segment is asked for.
    """
    detector = make_detector(Options(), 0)
    assert detector is not None
    stretches = [
        stretch
        for at in range(0, len(samples), WINDOW_SAMPLES)
        for stretch in detector.feed(samples[at : at + WINDOW_SAMPLES])
    ]
    return [stretch.samples for stretch in stretches + detector.finish()]


def detect_language(
    model: Model, speech: Sequence[Samples], windows: int, threshold: float | None
) -> Detection:
    """Return the language of the first window that passes `threshold`, or else that of most windows."""
    head, wanted = np.empty(0, np.float32), max(1, windows) * WINDOW_SAMPLES
    for stretch in speech:
        if len(head) < wanted:
            head = np.concatenate([head, stretch[: wanted - len(head)]])
    votes = defaultdict[str, list[Detection]](list)
    for at in range(0, len(head), WINDOW_SAMPLES):
        probs = list(model.detect_language(head[at : at + WINDOW_SAMPLES], vad="off").items())
        detection = (*probs[0], probs)
        if threshold is None or detection[1] > threshold:
            return detection
        votes[detection[0]].append(detection)
    if not votes:  # there is no audio, and callers look the code up
        return "en", 0.0, [("en", 0.0)]
    majority = max(votes.values(), key=len)
    return max(majority, key=lambda detection: detection[1])


def _converted(
    segments: Generator[results.Segment, None, None], duration_s: float, shown: bool
) -> Generator[Segment, None, None]:
    with closing(segments):
        for one in with_progress(segments, duration_s) if shown else segments:
            yield Segment(
                id=one.id + 1,
                seek=round(one.start * FRAMES_PER_S),
                start=one.start,
                end=one.end,
                text=one.text,
                tokens=list(one.tokens),
                avg_logprob=float(one.avg_logprob),
                compression_ratio=one.compression_ratio,
                no_speech_prob=float(one.no_speech_prob),
                words=None
                if one.words is None
                else [Word(word.start, word.end, word.word, word.probability) for word in one.words],
                temperature=one.temperature,
            )
