"""What a release has promised: its public names keep working, and what it stored still opens.

Add to the lists, to promised.toml and to tests/stored/, in a new folder for each release that changes a
format. Never remove a line or rewrite a specimen. A signature may gain only arguments with defaults.
"""

import dataclasses
import hashlib
import inspect
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tomllib
import zlib
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import stapes
from stapes import Result, Segment, Word
from stapes.audio import open_audio

STORED = Path(__file__).parent / "stored" / "0.1.0"
STORED_2 = STORED.with_name("0.2.0")
INTERFACE = tomllib.loads(Path(__file__).with_name("promised.toml").read_text())
MANUAL = Path(__file__).parent.parent / "docs" / "library.md"
main = entry_points(group="console_scripts")["stapes"].load()
"""The installed command, as a function of its arguments."""

CALLS = """
load(model=None, *, engine='auto', device='auto', threads=None, precision=None, adapter=None, cache_dir=None,
    offline=False)
convert(source, destination, *, to=None, quantize=None, adapter=None, force=False)
read(path, *, glossary=(), speakers=())
render(result, format, **limits)
write(result, path, format=None, **limits)
transcribe_folder(model, folder, output_dir, options=None, *, format='txt', output_name=None,
    skip_existing=False, progress=None, cancel=None, **keywords)

Model.transcribe(self, audio, options=None, *, OPTIONS)
Model.stream(self, audio, options=None, *, OPTIONS)
Model.transcribe_async(self, audio, options=None, *, OPTIONS)
Model.stream_async(self, audio, options=None, *, OPTIONS)
Model.stream_many(self, audio, options=None, *, OPTIONS)
Model.detect_language(self, audio, options=None, *, OPTIONS)
Model.align(self, audio, text, options=None, **keywords)
Model.listen(self, options=None, **keywords)
Model.save(self, path)
Model.close(self)

Stream.result(self)
Stream.close(self)
AsyncStream.result(self)
AsyncStream.aclose(self)

Live.feed(self, samples)
Live.flush(self)
Live.finish(self)
Live.close(self)
Live.catch_up(self, within_s=0.0)
Live.poll(self)
Live.so_far(self)
Live.result(self)

Result(*, segments, language, language_probability, duration, speakers=(), turns=(), warnings=(),
    task='transcribe', made_with=None, extra=None)
Result.to_dict(self)
Clip(audio, options=None, **keywords)
Segment(*, id, start, end, text, tokens, avg_logprob, no_speech_prob, compression_ratio, temperature,
    doubtful=False, language=None, speaker=None, words=None, extra=None)
Turn(*, start, end, speaker)
Word(*, word, start, end, probability, speaker=None, extra=None)
Options(*, language=None, task='transcribe', prompt=None, glossary=(), vad='energy', vad_threshold=None,
    track=None, channel=None, dialogue=False, diarize=False, speakers=(), num_speakers=None, voices=None,
    speaker_model=None, start=0.0, end=None, beam_size=5, patience=1.0,
    length_penalty=None, temperature=(0.0, 0.2, 0.4, 0.6, 0.8, 1.0), best_of=5, seed=0,
    compression_ratio_threshold=2.4, logprob_threshold=-1.0, no_speech_threshold=0.6, suppress_tokens=(-1,),
    timestamps=True, word_timestamps=False, condition_on_previous_text=False, exact=False)

audio.open_audio(audio, *, sample_rate=16000, start=0.0, end=None, track=None, channel=None)
audio.read_audio(audio, *, sample_rate=16000, start=0.0, end=None, track=None, channel=None)
audio.Recording.blocks(self)
audio.Recording.close(self)
writers.new_writer(format, **limits)
writers.Writer.begin(self)
writers.Writer.add(self, segment)
writers.Writer.end(self, result)
compat.redirect()
""".replace("\n    ", " ")

ATTRIBUTES = {
    "Model": "name engine device precision threads placement languages __enter__ __exit__",
    "Stream": "language __iter__ __next__ __enter__ __exit__",
    "AsyncStream": "language __aiter__ __anext__ __aenter__ __aexit__",
    "Live": "pause_s buffer_s behind_s done __iter__ __enter__ __exit__",
    "Event": "kind utterance start end words text",
    "Progress": "done_s total_s diarized_s",
    "BatchReport": "written done no_speech skipped failed",
    "audio.Recording": "name duration_s __enter__ __exit__",
    "writers.Writer": "",
}
OTHER_NAMES = ["__version__", "compat.faster_whisper", "compat.whisper"]
BASES = {
    "StapesError": [Exception],
    "OptionError": [stapes.StapesError, ValueError],
    "AudioError": [stapes.StapesError],
    "ModelError": [stapes.StapesError],
    "OutputError": [stapes.StapesError],
    "CancelledError": [stapes.StapesError],
    "StapesWarning": [UserWarning],
}
PROGRAMS_KEYWORDS = {"sample_rate": 16000, "diarize_from": None, "progress": None, "cancel": None}
CUE_LIMITS = {"max_line_width": 42, "max_line_count": 2, "max_cue_duration": 7, "max_cue_pause": 1}
CUE_LIMITS |= {"max_reading_speed": 17, "min_cue_gap": 0.1, "highlight_words": True}
CUE_LIMITS |= {"speaker_names": "on-change", "time_offset": 1, "title": "A title"}

PROMISED = {line.partition("(")[0]: line for line in CALLS.splitlines() if line}


def bare_signature(function):
    """As a caller sees it."""
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([one.replace(annotation=one.empty) for one in parameters])


@pytest.mark.parametrize("name", PROMISED)
def test_a_call_keeps_its_signature(name):
    keywords = [PROMISED["Options"][11:-1], *(f"{key}={value}" for key, value in PROGRAMS_KEYWORDS.items())]
    promised = PROMISED[name].replace("OPTIONS", ", ".join(keywords))
    assert f"{name}{bare_signature(pkgutil.resolve_name(f'stapes.{name}'))}" == promised


def test_the_package_exports_just_what_is_promised():
    assert set(stapes.__all__) == {name for name in (*PROMISED, *ATTRIBUTES, *BASES) if "." not in name}
    assert all(pkgutil.resolve_name(f"stapes.{name}") for name in OTHER_NAMES)
    for name, bases in BASES.items():
        assert all(issubclass(getattr(stapes, name), base) for base in bases), name


def tables(heading):
    """The rows under a heading of the manual, as the names in each cell."""
    section = MANUAL.read_text(encoding="utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [line.split("|")[1:-1] for line in section.splitlines() if re.match(r"\| \[?`", line)]
    return [[re.findall(r"`([\w.]+)`", cell) for cell in row] for row in rows]


def test_the_manual_lists_just_what_is_promised():
    members = [f"{kind}.{name}" for kind, names in ATTRIBUTES.items() for name in names.split()]
    names = [*PROMISED, *ATTRIBUTES, *BASES, *OTHER_NAMES, *(name for name in members if ".__" not in name)]
    listed = {f"{owner}.{name}" for (owner,), names in tables("What is public") for name in names}
    assert listed == {f"stapes.{name}" for name in names}

    def fields(kind):
        return {field.name for field in dataclasses.fields(kind)}

    keywords = {name for names, *_ in tables("Options") for name in names}
    assert keywords == {*fields(stapes.Options), *PROGRAMS_KEYWORDS}
    results = {kind: set(names) for (kind,), names in tables("Results")}
    derived = {"text", "text_language"}
    others = {kind.__name__: fields(kind) for kind in (Segment, Word, stapes.Turn)}
    assert results == {"Result": fields(Result) | derived, **others}


def test_attributes_and_keywords_stay(model, samples):
    with open_audio(samples) as recording:
        instances = {"Model": model, "audio.Recording": recording}
        for kind, names in ATTRIBUTES.items():
            owner = instances.get(kind) or pkgutil.resolve_name(f"stapes.{kind}")
            assert set(names.split()) <= {*dir(owner), *getattr(owner, "__dataclass_fields__", ())}, kind
    nothing = model.transcribe(np.zeros(0), **dataclasses.asdict(stapes.Options()), **PROGRAMS_KEYWORDS)
    assert nothing.text == stapes.render(nothing, "srt", **CUE_LIMITS) == ""


@pytest.mark.parametrize("command", INTERFACE["flags"])
def test_a_command_keeps_its_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = re.findall(r"--?[\w-]+", capsys.readouterr().out.replace("[no-]", ""))
    assert set(INTERFACE["flags"][command].split()) <= set(shown)


def missing_keys(report, name):
    def has(value, keys):
        value = value[0] if isinstance(value, list) and keys else value
        return not keys or (keys[0] in value and has(value[keys[0]], keys[1:]))

    return [path for path in INTERFACE["keys"][name].split() if not has(report, path.split("."))]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("media", "inspect talks/a.wav"),
        ("folder", "inspect talks"),
        ("model", "inspect ./safetensors"),
        ("models", "models"),
        pytest.param("doctor", "doctor", marks=pytest.mark.slow),
        pytest.param("bench", "bench --model tiny --threads 1 talks/a.wav", marks=pytest.mark.slow),
        pytest.param("der", "eval --diarize --data talks --threads 1", marks=pytest.mark.slow),
    ],
)
def test_a_report_keeps_its_keys(name, command, stored, sample, model, monkeypatch, capsys, request):
    monkeypatch.chdir(stored)
    monkeypatch.setenv("STAPES_SEED", "1")
    Path("talks").mkdir()
    shutil.copy(sample, "talks/a.wav")
    Path("talks/a.rttm").write_text("SPEAKER a 1 0.5 5 <NA> <NA> Ann <NA> <NA>\n")
    more = ["--speaker-model", str(request.getfixturevalue("speaker_model"))] if name == "der" else []
    assert main([*command.split(), *more, "--json"]) == 0
    printed = capsys.readouterr().out
    assert not missing_keys(json.loads(printed.splitlines()[-1] if name == "folder" else printed), name)


SEGMENT = Segment(
    id=0,
    start=0.5,
    end=1.25,
    text=" Grüß dich.",
    tokens=(50389, 2606, 1536, 10390, 13, 50426),
    avg_logprob=-0.25,
    no_speech_prob=0.01,
    compression_ratio=0.6,
    temperature=0.2,
    doubtful=True,
    language="de",
    speaker="Ann",
    words=(
        Word(word=" Grüß", start=0.5, end=0.9, probability=0.75),
        Word(word=" dich.", start=0.9, end=1.25, probability=0.5),
    ),
)


def holds(new, old):
    """Whether a JSON value has all of an older one. It may have gained keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_a_json_transcript_keeps_every_key():
    result = Result(
        segments=(SEGMENT,), language="de", language_probability=0.9, duration=2.0, speakers=("Ann", "Bo")
    )
    assert holds(
        json.loads(stapes.render(result, "json")), json.loads((STORED / "transcript.json").read_bytes())
    )


@pytest.mark.parametrize("format", INTERFACE["formats"].split())
def test_a_saved_transcript_is_written_in_every_format(format, tmp_path):
    assert main([str(STORED / "transcript.json"), "--format", format, "--output-dir", str(tmp_path)]) == 0
    assert (tmp_path / f"transcript.{format}").stat().st_size


def test_a_json_transcript_opens_whole():
    assert stapes.read(STORED / "transcript.json") == Result(
        segments=(SEGMENT,), language="de", language_probability=0.9, duration=2.0, speakers=("Ann", "Bo")
    )


def test_a_json_transcript_with_checksums_opens_whole_and_shows_its_edits(tmp_path):
    specimen = (STORED_2 / "transcript.json").read_text(encoding="utf-8")
    (path := tmp_path / "a.json").write_text(specimen, encoding="utf-8")
    assert holds(stapes.read(path).to_dict(), json.loads(specimen))
    assert "\n<i>Good\nday.</i>\n" in stapes.render(stapes.read(path), "vtt", speaker_names="never")
    for edited in (specimen.replace("dich.", "euch.", 1), specimen.replace('" dich."', '" euch."')):
        path.write_text(edited, encoding="utf-8")
        assert stapes.read(path).text == "Grüß euch. Good day."


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def stamp(path):
    status = Path(path).stat()
    return [os.path.realpath(path), status.st_size, status.st_mtime_ns]


def fingerprint(path):
    """How 0.2.0 knows a recording of under 1 MB."""
    return json.dumps([[*stamp(path), zlib.crc32(Path(path).read_bytes())]])


def leave_resume_state(lines, output, key):
    """Store these lines as the state of `output`. A key holds full paths, so no specimen has a true one."""
    name = digest(repr([os.path.relpath(output, ".stapes-resume")]))[:32]
    Path(".stapes-resume").mkdir(exist_ok=True)
    text = "\n".join(json.dumps(line | {"key": digest(key)[:32]}) for line in lines)
    Path(".stapes-resume", f"{name}.jsonl").write_text(text)


def run_stapes(*words):
    """Run the command, which must succeed, and return its messages."""
    command = [sys.executable, "-m", "stapes", *words]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_resume_state_opens(version, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = '[["tiny"], {}]'
    if version == "0.1.0":
        (specimen,), key = (STORED / "resume").iterdir(), json.dumps([stamp(sample)]) + settings
    else:
        specimen, key = STORED_2 / "resume.jsonl", fingerprint(sample) + digest(settings)
    lines = [json.loads(line) for line in specimen.read_text().splitlines() if line]
    command = (sample, "--model", "tiny", "--output", "t.json")
    leave_resume_state(lines, "t.json", key)
    Path("t.json").write_text("done")
    os.utime("t.json", (0, 0))
    assert "finished by an earlier run" in run_stapes(*command)

    leave_resume_state(lines, "t.json", key)
    Path("t.json").unlink()
    told = run_stapes(*command)
    assert all(words in told for words in ("continuing from 0:01", *lines[0]["part"].get("warnings", ())))
    transcript = json.loads(Path("t.json").read_bytes())
    (saved,) = json.loads((STORED / "transcript.json").read_bytes())["segments"]
    assert holds(transcript["segments"][0], saved)
    assert transcript["language"] == ("de" if version == "0.1.0" else "en")  # only 0.2.0 follows a change
    assert all(segment["start"] >= 1.5 for segment in transcript["segments"][1:])


def test_resume_state_keeps_its_name_and_its_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.wav", "m.gguf", "a.srt"):
        Path(name).write_text("done")
        os.utime(name, (0, 0))
    model = json.dumps(os.path.realpath("m.gguf"))
    chosen = '"beam_size": 2, "language": "de", "max_line_count": 1, "precision": "f32"'
    settings = f'[[[[{model}, 4, 0]]], {{{chosen}, "word_timestamps": true}}]'
    leave_resume_state(
        [{"format_version": 1, "finished": [[4, 0]]}], "a.srt", json.dumps([stamp("a.wav")]) + settings
    )
    flags = "--language german --beam-size 2 --max-line-count 1 --precision f32 --threads 1"
    told = run_stapes(*f"a.wav --model m.gguf --output a.srt {flags}".split())
    assert "skipping a.wav: finished by an earlier run" in told


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the record has another place")
def test_a_file_that_the_record_of_outputs_holds_is_replaced_with_no_copy(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    Path("t.txt").write_text("earlier")
    key = digest(f"{os.path.realpath('t.txt')}\0{digest('earlier')}")[:32]
    (record := Path("stapes/outputs-v1")).mkdir(parents=True)
    (record / key[:2]).write_text(f"{key} {digest(fingerprint(sample))[:16]}\n")
    assert main([str(sample), "--model", "tiny", "--beam-size", "1", "--output", "t.txt"]) == 0
    assert "bone" in Path("t.txt").read_text() and not Path(".stapes-replaced").exists()


def test_a_download_with_a_receipt_is_known_as_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))
    folder = tmp_path / "hub" / "models--me--tuned"
    (snapshot := folder / "snapshots" / ("c" * 40)).mkdir(parents=True)
    (snapshot / "config.json").write_text('{"model_type": "whisper"}')
    shutil.copy(STORED_2 / "downloads.json", folder / ".stapes-downloads.json")
    assert main(["models", "remove", "--all"]) == 0
    assert not folder.exists()


def test_settings_apply(sample, tmp_path, monkeypatch):
    monkeypatch.setenv("STAPES_CONFIG", str(STORED_2 / "config.toml"))
    monkeypatch.setenv("STAPES_OUTPUT_DIR", str(tmp_path))
    assert main([str(sample)]) == 0
    made_with = stapes.read(tmp_path / "hello.json").made_with
    assert holds(made_with, {"model": "tiny", "options": {"language": "en", "beam_size": 1}})
    lines = (tmp_path / "hello.srt").read_text().splitlines()
    assert 10 < max(len(line) for line in lines if "-->" not in line) <= 20


def test_the_servers_jobs_open_and_its_routes_stay(sample, tmp_path):
    from tests.support.serving import JOBS, Server

    completed, unfinished, failed = (f"job_{digit * 32}" for digit in "123")
    (tmp_path / "jobs.sqlite").write_bytes((STORED_2 / "jobs.sqlite").read_bytes())
    (tmp_path / "recordings").mkdir()
    (tmp_path / "recordings" / f"{unfinished}.0").write_bytes(sample.read_bytes())
    old = json.loads((STORED / "transcript.json").read_bytes())
    with Server("--job-dir", tmp_path, "--keep-results", 1e10, "--threads", 1, key="key") as server:
        assert server.ended(f"{JOBS}/{unfinished}")["status"] == "completed"
        first, second, third = (
            server.http.get(f"{JOBS}/{id}/result?response_format=stapes_json").json()
            for id in (completed, unfinished, failed)
        )
        assert not missing_keys(server.http.get(f"{JOBS}/{failed}").json(), "job")
        metrics = server.http.get("/metrics").text
        assert all(f"# TYPE {name} " in metrics for name in INTERFACE["server"]["metrics"].split())
        for method in ("GET", "POST", "DELETE"):
            for path in INTERFACE["server"][method].split():
                assert server.http.request(method, path.replace("ID", completed)).status_code in (200, 400), (
                    path
                )
    assert holds(first, old)
    assert holds(second["segments"][:1], old["segments"]) and second["segments"][1]["start"] >= 1.5
    assert third["error"]["code"] == "invalid_audio"


def converted(source, folder, **options):
    """Open a model by converting it, without loss, to files that other libraries read."""
    stapes.convert(source, folder, to="safetensors", quantize="f32", **options)
    return folder


def weight_errors(folder, original):
    """Return how far each weight of a model is from that of the specimen, as safetensors reads both."""
    found, wanted = (load_file(one / "model.safetensors") for one in (folder, original))
    assert found.keys() == wanted.keys()
    return [np.abs(found[name] - wanted[name]) for name in wanted]


@pytest.mark.parametrize("name", ["lossless.gguf", "q8_0.gguf"])
def test_a_parakeet_opens(stored_parakeet, samples, name):
    with stapes.load(stored_parakeet / name, threads=1) as model:
        assert model.transcribe(samples).language is None


@pytest.mark.parametrize(
    ("name", "rounding"), [("safetensors", 0), ("lossless.gguf", 0), ("q8_0.gguf", 0.001), ("onnx", 0.001)]
)
def test_a_model_opens(stored, name, rounding):
    folder = converted(stored / name, stored / "converted")
    assert max(errors.max() for errors in weight_errors(folder, stored / "safetensors")) <= rounding
    settings = {
        "suppress_tokens": [34, 35],
        "begin_suppress_tokens": [32, 256],
        "alignment_heads": [[0, 0]],
        "max_initial_timestamp_index": 40,
    }
    assert holds(json.loads((folder / "generation_config.json").read_bytes()), settings)
    vocabulary = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    assert [vocabulary[letter] for letter in "ear"] == list(b"ear")


@pytest.mark.parametrize(("version", "cause"), [(2, "format version 2.*upgrade stapes"), (None, "damaged")])
def test_an_export_of_another_version_is_refused(stored, version, cause):
    index = stored / "onnx" / "stapes_export.json"
    index.write_text(json.dumps(json.loads(index.read_bytes()) | {"format_version": version}, indent=1))
    with pytest.raises(stapes.ModelError, match=cause):
        stapes.load(stored / "onnx")


def test_an_adapter_opens(stored):
    merged = converted(stored / "safetensors", stored / "merged", adapter=stored / "adapter")
    change = sum(errors.sum() for errors in weight_errors(merged, stored / "safetensors"))
    assert change == pytest.approx(8.3838, rel=1e-4)


def test_recordings_open_and_the_training_record_knows_them(stored, monkeypatch, capsys):
    monkeypatch.chdir(stored)
    command = (
        "eval --model ./safetensors --adapter adapter --data recordings --keep-trained --json "
        "--beam-size 1 --temperature 0 --threads 1 --device cpu"
    )
    assert main(command.split()) == 0
    report = json.loads(capsys.readouterr().out)
    assert [row["text"] for row in report["utterances"]] == ["One.", "Two.", "Three.", "Four.", "Five."]
    assert not missing_keys(report, "eval")
    assert report["training_rows"] == {"left_out": 0, "scored": 4, "held_out": 1}


def test_a_training_checkpoint_resumes_and_its_base_passes_its_record_on(stored, monkeypatch, capsys):
    monkeypatch.chdir(stored)
    record = {"format_version": 1, "trained": {"earlier": [[0, 1]]}, "held_out": {}}
    Path("safetensors/training_rows.json").write_text(json.dumps(record))
    command = (
        "finetune --model safetensors/model.safetensors --data recordings --output unfinished --epochs 11 "
        "--batch-size 4 --rank 1 --freeze-encoder --precision f32 --threads 1 --device cpu"
    )
    assert main(command.split()) == 0
    assert "resuming after 10 of 11 steps" in capsys.readouterr().err
    assert holds(json.loads(Path("unfinished/training_rows.json").read_bytes()), record)
