"""A glossary's terms against the greedy path, on a joint network that is a table."""

import numpy as np
import pytest

from stapes.errors import StapesWarning
from stapes.pipeline.transducer.glossary_search import search_with_glossary
from stapes.search.glossary import Glossary
from tests.support.scripted_transducer import TOKENIZER, recognizer

BLANK = len(TOKENIZER.pieces)


class TableJoint:
    """Emits a token of `text` at each step. One of `rival` costs `cost` there, and any other 30."""

    def __init__(self, text, rival="", cost=0.0):
        self._tokens, self._rival, self._cost = TOKENIZER.encode(text), TOKENIZER.encode(rival), cost
        self.steps, self.calls = len(self._tokens) + 2, 0

    def predict(self, state, token):
        return (*(state or ()), token)

    def logits(self, state, step):
        self.calls += 1
        logits = np.full(BLANK + 1 + 5, -30, np.float32)
        logits[self._rival[step : step + 1]] = -self._cost
        logits[[[*self._tokens, BLANK, BLANK][step], BLANK + 2]] = 0
        return logits


def search(joint, *terms):
    return search_with_glossary(TOKENIZER, Glossary(terms, TOKENIZER), joint)


def written(joint, *terms):
    return TOKENIZER.decode(one.token for one in search(joint, *terms)).strip()


@pytest.mark.parametrize(
    ("text", "rival", "cost", "term", "expected"),
    [
        ("ask Marysal now", "ask Marisol now", 2, "Marisol", "ask Marisol now"),
        ("ask Marysal.", "ask Marisol.", 2, "Marisol", "ask Marisol."),
        ("ask Marysal now", "ask Marisol now", 12, "Marisol", "ask Marysal now"),  # too unlikely
        ("ask Matthew now", "ask Marisol now", 0.5, "Marisol", "ask Matthew now"),  # it sounds otherwise
        ("ask Marysal now", "ask Marisal now", 1, "Marisol", "ask Marysal now"),  # half a term earns nothing
        ("ask Marysols now", "ask Marisols now", 1, "Marisol", "ask Marysols now"),  # nor part of a word
        ("ask Marysal now", "ask Marisol now", 2, "marisol", "ask Marisol now"),  # with a capital too
    ],
)
def test_only_a_whole_term_that_sounds_alike_takes_the_place_of_words(text, rival, cost, term, expected):
    assert written(TableJoint(text, rival, cost), term, "Okonkwo") == expected


def test_the_likelier_of_two_terms_wins():
    joint = TableJoint("ask Marisol now", "ask Marisal now", 2)
    assert written(joint, "Marisal", "Marisol") == "ask Marisol now"


def test_a_term_keeps_its_times_and_the_models_own_probability():
    emissions = search(TableJoint("Marysol", "Marisol", 3), "Marisol")
    assert [(one.start, one.duration) for one in emissions] == [(step, 1) for step in range(7)]
    assert emissions[3].logprob == pytest.approx(-3 - np.log1p(np.exp(-3)), abs=1e-4)


def test_terms_that_nobody_says_cost_no_step_of_the_network():
    joint = TableJoint("ask her now")
    assert written(joint, "Okonkwo", "Marisol") == "ask her now"
    assert joint.calls == joint.steps


def test_a_term_with_a_character_that_the_model_lacks_is_named():
    with pytest.warns(StapesWarning, match="lacks a character of 'C\\+\\+', and"):
        recognizer(glossary=["Marisol", "C++", "AT and T => AT&T"])
