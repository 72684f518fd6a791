"""Parakeet through each front end. The files are a small random model's, and most tests script its engine."""

import asyncio
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import stapes
from stapes import ModelError, OptionError, Options, StapesWarning, hardware
from stapes.checkpoints import hub
from stapes.cli import main
from stapes.compat import faster_whisper, whisper
from stapes.devices import placement
from stapes.engines.parakeet import engine
from stapes.model.variants import PARAKEET
from tests.support import scripted_transducer
from tests.support.fake_hardware import IRIS, RTX
from tests.support.random_parakeet import write_random_parakeet
from tests.support.scripted import joined, pause
from tests.support.scripted_transducer import WORDS, ScriptedTransducer, spoken
from tests.support.serving import Server, wav

pytestmark = pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")

TEXT = "One two three. Four five."
NAMES_A_WHISPER = r"\b(small|turbo)\b"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_random_parakeet(tmp_path_factory.mktemp("models") / "bird")


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr(engine, "load", lambda source, config: lambda stopwatch: ScriptedTransducer())


@pytest.fixture
def model(folder, scripted):
    return stapes.load(folder, device="cpu")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, folder):
    """A function from a command line to its status and what it printed. `parakeet` is not downloaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("STAPES_OFFLINE", "1")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    Path("a.wav").write_bytes(wav(spoken(TEXT)))

    def run_line(line):
        status = main([str(folder) if word == "BIRD" else word for word in line.split()])
        return status, *capsys.readouterr()

    return run_line


def test_its_names_are_the_hubs():
    known = {*hub.REPOSITORIES, *hub.REPOSITORIES.values()}
    assert {name for name in known if "parakeet" in name} == {*PARAKEET.names}


def test_the_language_is_null_unless_given_and_stays_so_in_a_file(model, tmp_path):
    result = model.transcribe(spoken(TEXT))
    assert [(one.text, one.words) for one in result.segments] == [
        (" One two three.", None),
        (" Four five.", None),
    ]
    (path := tmp_path / "a.json").write_text(json.dumps(result.to_dict()))
    for one in (result, stapes.read(path)):
        assert {one.language, one.language_probability, *(segment.language for segment in one.segments)} == {
            None
        }
    given = model.transcribe(spoken(TEXT), language="dutch")
    assert (given.language, given.language_probability, given.segments[0].language) == ("nl", None, "nl")
    assert len(model.languages) == 25


def test_a_soft_speaker_reaches_it_as_recorded(model, samples, monkeypatch):
    seen = []
    monkeypatch.setattr(scripted_transducer, "heard", lambda window: seen.append(window) or [])
    model.checks = replace(model.checks, skipped_speech_recovery=False)
    model.transcribe(joined(samples, samples / 25))
    assert np.abs(seen[0][-len(samples) // 2 :]).max() <= np.abs(samples).max() / 24


def test_a_sentence_goes_on_across_the_seams_of_windows(model):
    text = " ".join(np.random.default_rng(0).choice(WORDS, 90)).capitalize() + "."
    assert model.transcribe(spoken(text), compression_ratio_threshold=None).text == text
    assert len(model.scheduler.engine.requested_s) == 3


def test_speech_with_no_text_is_not_taken_for_silence(model, samples, monkeypatch):
    monkeypatch.setattr(scripted_transducer, "heard", lambda samples: [])
    with pytest.warns(StapesWarning, match=r"wrote nothing for \d\.\d s of speech, first at"):
        assert model.transcribe(samples).text == ""


def test_a_dialogue_takes_turns(model):
    first, second = spoken("One two."), spoken("Three four.")
    tracks = [joined(first, pause(len(second) / 16000)), joined(pause(len(first) / 16000), second)]
    result = model.transcribe(wav(tracks), dialogue=True, speakers=["Ann", "Bob"])
    assert [(one.speaker, one.text) for one in result.segments] == [
        ("Ann", " One two."),
        ("Bob", " Three four."),
    ]


def test_a_script_is_timed(model):
    heard = model.transcribe(spoken(TEXT)).segments
    timed = model.align(spoken(TEXT), "One, two, three!\nFour; five").segments
    assert [(one.start, one.end) for one in timed] == [(one.start, one.end) for one in heard]


def test_a_live_stream_commits_each_word_once(model):
    text = "One two three four five five four three two one one. Two four."
    samples = joined(pause(1), spoken(text), pause(1), spoken("Three five."), pause(1))
    with model.listen() as live:
        for block in np.array_split(samples, len(samples) // 4000):
            live.feed(block)
            while not model.scheduler.idle:
                pass
        result = live.result()
    assert (result.text, result.language) == (f"{text} Three five.", None)


@pytest.mark.parametrize(
    "options",
    [{"task": "translate"}, {"prompt": "Hi."}, {"language": "ja"}, {"language": "en,tr"}, {"beam_size": 5}],
    ids=str,
)
def test_the_library_refuses_what_it_cannot_do(model, options):
    for call in (lambda: model.transcribe(pause(1), **options), lambda: model.listen(Options(**options))):
        with pytest.raises(OptionError, match=f"`{next(iter(options))}`.*{NAMES_A_WHISPER}"):
            call()


def test_a_default_is_not_taken_for_a_request(model):
    assert model.transcribe(spoken(TEXT), Options(seed=0)).text == TEXT
    assert next(model.stream_many([stapes.Clip(spoken(TEXT), Options())])).result().text == TEXT
    assert model.transcribe(spoken(TEXT), beam_size=1, best_of=1, temperature=0, prompt=" ").text == TEXT
    with pytest.warns(StapesWarning, match="does not use `temperature`$") as caught:
        streams = model.stream_many([stapes.Clip(spoken(TEXT), language="en")] * 2, temperature=0.2)
        assert [one.result().text for one in streams] == [TEXT] * 2
    assert len(caught) == 1


def test_it_does_not_guess_a_language(model):
    with pytest.raises(OptionError, match=f"does not tell which language.*{NAMES_A_WHISPER}"):
        model.detect_language(spoken(TEXT))


@pytest.mark.parametrize("name", ["parakeet", "BIRD"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.wav --task translate", "--task"),
        ("a.wav --prompt Hi", "--prompt"),
        ("a.wav --language japanese", "--language Japanese"),
        ("a.wav --beam-size 5", "--beam-size 5"),
        ("a.wav --engine onnx", "--engine onnx"),
        ("a.wav --device gpu", "--device gpu"),
        ("a.wav --precision f16", "--precision f16"),
        ("a.wav -o out --output-name {name}.{language}", "give one --language"),
        ("a.wav -o out --ray local --task translate", "--task"),
        ("bench --engine torch", "--engine torch"),
        ("serve --port 0 --beam-size 2", "--beam-size 2"),
        ("dictate --task translate", "--task"),
        ("eval --data . --prompt Hi", "--prompt"),
        ("finetune --data . --output tuned", "cannot tune"),
    ],
)
def test_the_command_refuses_in_one_line_before_any_download(run, name, line, cause):
    status, printed, said = run(f"{line} --model {name}")
    assert (status, printed, said.count("\n")) == (2, "", 1)
    assert cause in said
    assert re.search(NAMES_A_WHISPER, said)


def test_settings_for_whisper_give_way(run, scripted, monkeypatch):
    settings = {"BEAM_SIZE": "3", "PROMPT": "Hi.", "ENGINE": "torch", "DEVICE": "gpu", "TEMPERATURE": "0.4"}
    for name, value in settings.items():
        monkeypatch.setenv(f"STAPES_{name}", value)
    assert run("a.wav --model BIRD")[:2] == (0, "One two three.\nFour five.\n")
    assert "beam_size = 3, from STAPES_BEAM_SIZE; not used" in run("a.wav --model BIRD -v")[2]
    monkeypatch.setenv("STAPES_TASK", "translate")  # without it, the text would be another
    assert "task is from STAPES_TASK" in run("a.wav --model BIRD")[2]


def test_a_folder_is_written_in_every_format_and_named_for_a_given_language(run, scripted):
    line = ". -o out --model BIRD -f all,md,html,docx,ass --language en --output-name {name}.{language}"
    assert run(line)[0] == 0
    assert len(list(Path("out").glob("a.en.*"))) == 9
    assert stapes.read("out/a.en.srt").text == TEXT


@pytest.mark.parametrize("gpu", [RTX, IRIS], ids=lambda gpu: gpu.vendor)
def test_auto_says_why_a_gpu_stays_idle(run, scripted, monkeypatch, gpu):
    for home in (placement, hardware):
        monkeypatch.setattr(home, "find_gpus", lambda: [gpu])
    monkeypatch.setenv("STAPES_ISA", "")
    status, _, said = run("a.wav --model BIRD")
    assert (status, said.count(f"not using the {gpu.name}: Parakeet runs only on the CPU")) == (0, 1)
    assert "engine native" in said


def test_eval_says_that_it_needs_the_language(run, scripted):
    pytest.importorskip("jiwer")
    Path("a.txt").write_text("1 2 3 4 5")
    assert "neither given nor detected" in run("eval --data . --model BIRD")[2]
    assert "neither given" not in run("eval --data . --model BIRD --language en")[2]


def test_inspect_models_and_bench_know_it(run):
    facts = json.loads(run("inspect BIRD --json")[1])
    assert (facts["family"], facts["engines"], len(facts["languages"])) == ("parakeet", ["native"], 25)
    assert sum(one["parameters"] for one in facts["groups"]) == facts["parameters"]
    assert "Parakeet of another shape" in run("inspect BIRD")[1]
    (row,) = [one for one in json.loads(run("models --json")[1])["available"] if one["name"] == "parakeet"]
    assert row["download_bytes"] == pytest.approx(2_508_311_120, rel=0.001)  # the published file


def test_one_saved_file_gives_the_same_text_with_a_glossary_too(run):
    status, text, _ = run("a.wav --model BIRD --vad off --save bird.gguf")
    assert (status, bool(text.strip())) == (0, True)
    Path("terms.txt").write_text("zzzzzzzzzzzz")
    assert run("a.wav --load bird.gguf --vad off --glossary terms.txt")[:2] == (0, text)


def test_the_other_libraries_interfaces_refuse_it(folder):
    for name in ("parakeet", str(folder)):
        for load in (faster_whisper.WhisperModel, whisper.load_model):
            with pytest.raises(ModelError, match="only Whisper models, such as small"):
                load(name)
    assert not {*PARAKEET.names} & {*faster_whisper.available_models(), *whisper.available_models()}


@pytest.mark.slow
def test_a_server_offers_it_beside_whisper(folder, samples):
    from wyoming.client import AsyncClient
    from wyoming.info import Describe, Info

    async def describe(url):
        async with AsyncClient.from_uri(url) as client:
            await client.write_event(Describe().event())
            return Info.from_event(await client.read_event())

    audio = wav(samples)
    with Server("--model", folder, "--beam-size", 2, "--prompt", "Hi.", "--wyoming", 0) as server:
        answer = server.post(
            audio, model="bird", response_format="verbose_json", temperature="0.2", vad="off"
        )
        assert (answer.json()["language"], bool(answer.json()["text"])) == ("unknown", True)
        assert "temperature" in answer.text + str(answer.headers)
        for fields in ({"prompt": "Hi."}, {"beam_size": "5"}, {"language": "ja"}):
            refused = server.post(audio, model="bird", **fields)
            assert refused.status_code == 400
            assert re.search(NAMES_A_WHISPER, refused.json()["error"]["message"])
            job = server.http.post("/v1/jobs", files={"file": audio}, data=fields | {"model": "bird"})
            assert (job.status_code, job.json()) == (400, refused.json())
        detected = server.http.post("/detect-language?model=bird", files={"audio_file": ("a.wav", audio)})
        assert detected.status_code == 400
        offered = server.http.get("/page/settings").json()["models"]
        assert [(one["detects_language"], one["translates"]) for one in offered] == [
            (True, True),
            (False, False),
        ]
        models = asyncio.run(describe(server.wyoming_url)).asr[0].models
        assert [(one.attribution.name, len(one.languages)) for one in models] == [
            ("OpenAI", 99),
            ("NVIDIA", 25),
        ]
