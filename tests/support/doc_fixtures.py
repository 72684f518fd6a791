"""The files and models that the docs name, made from the sample and the tiny model."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import stapes
from stapes.checkpoints import hub
from tests.support.media import encode, wav_bytes

SENTENCE = "The smallest bone in your body sits inside your ear, and it carries every word that you hear."
RATE = 16000


def make_hub(folder, tiny):
    """A Hugging Face cache in which every name is the tiny model. Removing one removes only a link."""
    for repository in set(hub.REPOSITORIES.values()):
        home = folder / hub.repository_folder(repository).name
        for part in ("refs", "snapshots"):
            (home / part).mkdir(parents=True)
        (home / "refs" / "main").write_text(tiny.name)
        (home / "snapshots" / tiny.name).symlink_to(tiny)
    return folder


def makers(samples, tiny):
    """By name, a function that makes that file or folder at a path."""
    quiet = np.zeros(len(samples) + RATE // 2, np.float32)
    first, second = np.concatenate([samples, quiet]), np.concatenate([quiet, samples / 2])

    def wav(sound):
        return lambda path: path.write_bytes(wav_bytes(sound))

    def coded(codec, sound=samples, **settings):
        return lambda path: encode(path, sound, codec=codec, **settings)

    def text(content):
        return lambda path: path.write_text(content, encoding="utf-8")

    def folder(name, make):
        def fill(path):
            (path / name).parent.mkdir(parents=True)
            make(path / name)

        return fill

    def lecture(path):
        """Fifteen minutes, with the sample near the end."""
        sound = np.zeros(15 * 60 * RATE, np.float32)
        sound[13 * 60 * RATE :][: len(samples)] = samples
        wav(sound)(path)

    def clips(path, count):
        """Tuning tells recordings apart by their content."""
        for number in range(count):
            wav(samples * (1 - number / 10))(path / f"{number}.wav")
        return [f"{number}.wav" for number in range(count)]

    def table(path):
        splits = (*["train"] * 4, "validation", "test")
        rows = zip(clips(path.parent, len(splits)), splits, strict=True)
        text("audio,text,language,split\n" + "".join(f'{a},"{SENTENCE}",en,{s}\n' for a, s in rows))(path)

    def recorded(path):
        rows = [{"audio": name, "text": SENTENCE, "language": "en"} for name in clips(path.parent, 4)]
        text("\n".join(map(json.dumps, rows)))(path)

    def common_voice(path):
        (path / "clips").mkdir(parents=True)
        (name,) = clips(path / "clips", 1)
        text(f"client_id\tpath\tsentence\tlocale\nann\t{name}\t{SENTENCE}\ten\n")(path / "test.tsv")

    def adapter(path):
        path.mkdir()
        config = {"peft_type": "LORA", "lora_alpha": 1, "base_model_name_or_path": "openai/whisper-tiny"}
        text(json.dumps(config))(path / "adapter_config.json")
        layer, down = (
            "base_model.model.model.decoder.layers.0.self_attn.q_proj",
            np.full((1, 384), 0.01, "f4"),
        )
        tensors = {f"{layer}.lora_A.weight": down, f"{layer}.lora_B.weight": down.reshape(-1, 1)}
        save_file(tensors, path / "adapter_model.safetensors")

    def meetings(path):
        folder("a.wav", wav(samples))(path)
        text("SPEAKER a 1 0.25 5.8 <NA> <NA> Ann <NA> <NA>")(path / "a.rttm")

    def model(path):
        path.symlink_to(tiny)

    def saved(path):
        turns = [{"start": 0, "end": 6, "speaker": name, "text": f" Shivon: {SENTENCE}"} for name in "AB"]
        text(json.dumps({"segments": turns}))(path)

    call = wav(np.stack([first, second]))
    return {
        "samples/hello.wav": wav(samples),
        "x.wav": wav(samples),
        "talk.mp4": coded("aac", video_s=6),
        "book.mp3": coded("libmp3lame"),
        "*.mp3": lambda path: coded("libmp3lame")(path.with_name("one.mp3")),
        "call.ogg": coded("libopus"),
        "call.wav": call,
        "interview.wav": call,
        "interview.json": saved,
        "talk.json": saved,
        "corrections.txt": text("Shivon => Siobhán"),
        "lecture.wav": lecture,
        "ann.flac": coded("flac", first),
        "bob.m4a": coded("aac", second),
        "meeting.mkv": coded("aac", first, more_tracks=[second], tags=[{"title": "Ann"}, {"title": "Bob"}]),
        "meeting.m4a": coded("aac"),
        "meetings": meetings,
        "people": folder("Ann.wav", wav(samples)),
        "archive": folder("2024/a.wav", wav(samples)),
        "films": folder("Heat (1995)/Heat (1995).mkv", coded("aac", video_s=6, tags=[{"language": "eng"}])),
        "calls": folder("a.wav", call),
        "script.txt": text(SENTENCE),
        "book.txt": text(SENTENCE),
        "old.srt": text(f"1\n00:01:00,000 --> 00:01:05,000\n{SENTENCE}\n"),
        "clips.csv": table,
        "my-voice/manifest.jsonl": recorded,
        "cv/it": common_voice,
        "tuned": model,
        "my-fine-tune": model,
        "whisper-tiny": model,
        "my-lora": adapter,
        "ggml-base.bin": lambda path: stapes.convert(tiny, path),
    }


def provide(names, makers):
    """Make those of these names that have a stand-in and are not in the working folder yet."""
    for name in (name.removeprefix("./") for name in names):
        if name in makers and not Path(name).exists():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            makers[name](Path(name))
