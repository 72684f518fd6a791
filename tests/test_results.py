"""A transcript as a value: its dict, its repr, and what it says of how it was made."""

import json
from dataclasses import replace

import numpy as np

import stapes
from stapes.checkpoints import locate
from stapes.pipeline.recipe import chosen_options
from tests.writers.test_subtitles import ENGLISH, result, spoken


def test_the_dict_is_the_json():
    whole = result(spoken(ENGLISH))
    assert whole.to_dict() == json.loads(stapes.render(whole, "json"))
    assert whole.to_dict()["text"] == ENGLISH.strip()


def test_a_words_speaker_is_in_the_json_only_when_it_is_set():
    said = spoken(" Yes. No.")
    said = replace(said, words=(said.words[0], replace(said.words[1], speaker="Ann")))
    first, second = result(said).to_dict()["segments"][0]["words"]
    assert "speaker" not in first
    assert second["speaker"] == "Ann"


def test_reprs_are_short():
    said = replace(spoken(ENGLISH), speaker="Ann")
    beginning = "'He hoped there would be stew for dinner, turnips and carr...'"
    assert repr(said) == f"<Segment 0, 0.00-13.20 s: Ann: {beginning}>"
    whole = replace(result(*[said] * 500), language="en")
    assert repr(whole) == f"<Result of 1000.0 s, en, 500 segments: {beginning}>"
    assert repr(said.words[0]) == "Word(word=' He', start=0.0, end=0.3, probability=0.5)"


def test_a_transcript_says_how_it_was_made_and_keeps_what_is_private(model):
    options = {"language": "german", "task": "translate", "beam_size": np.int64(1), "suppress_tokens": [-1]}
    made = model.transcribe(np.zeros(0), prompt="Project Osprey", glossary=["Siobhán"], **options)
    document = json.loads(stapes.render(made, "json"))
    assert (made.task, made.text_language) == (document["task"], document["text_language"])
    assert (made.task, made.text_language) == ("translate", "en")
    assert document["made_with"] == {
        "stapes": stapes.__version__,
        "model": "tiny",
        "engine": model.engine,
        "precision": model.precision,
        "options": {"language": "de", "task": "translate", "prompt": True, "glossary": True, "beam_size": 1},
    }


def test_a_threshold_that_is_off_is_recorded():
    options = stapes.Options(no_speech_threshold=None, temperature=(0, 0.5), exact=True)
    assert chosen_options(options) == {"temperature": [0, 0.5], "no_speech_threshold": None, "exact": True}


def test_a_model_is_named_without_its_folders(stored, monkeypatch):
    monkeypatch.chdir(stored.parent)
    for path in (stored / "safetensors", f"{stored.name}/safetensors"):
        assert locate(path).public_facts == {"model": "safetensors"}
    adapted = locate(stored / "safetensors", stored / "adapter")
    assert adapted.public_facts == {"model": "safetensors", "adapter": True}
    assert locate("openai/whisper-tiny").public_facts == {"model": "openai/whisper-tiny"}
