"""A glossary helps its terms and harms nothing else, on logits made for the purpose and on speech."""

import random

import numpy as np
import pytest

from stapes.checkpoints import GenerationSettings
from stapes.ops.numpy_ops import NumpyOps
from stapes.options import MAX_BEAM_SIZE, Options
from stapes.search.glossary import Glossary
from stapes.search.glossary_search import GlossarySearch
from stapes.search.logit_filters import LogitFilters
from stapes.search.logits import HostLogits
from stapes.search.strategies import BeamSearch, StepCandidates
from tests.support.scripted import TOKENIZER

READER = HostLogits(NumpyOps().topk_logsumexp)


def search(next_logits, terms=(), **options):
    """Return the best hypothesis of a model that is a function from bytes to the next logits."""
    options = Options(timestamps=False, **options)
    filters = LogitFilters(TOKENIZER, GenerationSettings((), (), (), 50), options)
    glossary = [Glossary(terms, TOKENIZER)] if terms else []
    found = (GlossarySearch if terms else BeamSearch)(filters, options, 80, *glossary)
    while found.live:
        assert len(found.live) <= found.width <= MAX_BEAM_SIZE
        logits = np.stack([next_logits(bytes(one.tokens)) for one in found.live])
        spans = [filters.allowed(one.tokens, 0) for one in found.live]
        top = READER.topk_logsumexp(logits, np.array(spans), found.candidates)
        found.advance(
            [*map(StepCandidates, found.read(READER, logits), spans, *(one.tolist() for one in top))]
        )
    return found.best()


def hearing(costs):
    """Make a model that gives each text a log-probability of about minus its cost, and others much less."""

    def next_logits(so_far):
        logits = np.full(TOKENIZER.eot + 1, -40, np.float32)
        for text, cost in costs.items():
            if text.encode().startswith(so_far):
                token = [*text.encode(), TOKENIZER.eot][len(so_far)]
                logits[token] = max(logits[token], -cost)
        return logits

    return next_logits


def text_of(costs, *terms, **options):
    return TOKENIZER.decode(search(hearing(costs), terms, **options).tokens)


@pytest.mark.parametrize("beam_size", [1, 5, MAX_BEAM_SIZE])
@pytest.mark.parametrize(
    ("heard", "term"),
    [(" Ask Warrington now.", "Warrenton"), (" Ask Mount Fishet", "Montfichet"), ("越南軟潮官", "南阮朝官")],
)
def test_a_term_replaces_its_misspelling(heard, term, beam_size):
    right = {"W": " Ask Warrenton now.", "M": " Ask Montfichet", "南": "越南阮朝官"}[term[0]]
    assert text_of({heard: 0, right: 8}, term, beam_size=beam_size) == right
    assert text_of({heard: 0, right: 25}, term, beam_size=beam_size) == heard


def test_a_term_is_finished_after_the_beam_has_ended():
    assert text_of({" Neve": 0, " Niamh Ó Briain": 3}, "Niamh Ó Briain", beam_size=1) == " Niamh Ó Briain"


def test_one_term_may_follow_another():
    costs = {" Ask Jon Smith.": 0, " Ask John Smith.": 7, " Ask John Smyth.": 14}
    assert text_of(costs, "John", "Smyth", beam_size=1) == " Ask John Smyth."


def test_of_two_like_terms_the_one_that_is_heard_stays():
    assert text_of({" Ask Kirsten.": 0, " Ask Kristen.": 5}, "Kirsten", "Kristen") == " Ask Kirsten."


def test_a_term_that_leads_is_not_given_up_for_a_misspelling():
    costs = {
        " Ask Jon now, he says": 0,
        " Ask Jon now, he said": 0,
        " Ask Jon now, he saw": 0,
        " Ask Jan now, he says": 0.5,
    }
    assert text_of(costs) == " Ask Jan now, he says"
    assert text_of(costs, "Jon").startswith(" Ask Jon")


def test_a_term_is_not_doubled():
    assert text_of({" Ask Ann now.": 0, " Ask Ann Ann now.": 2}, "Ann") == " Ask Ann now."


def test_a_term_comes_again_only_for_its_misspelling():
    start = " Ask Warrenton, then "
    assert text_of({start + "go home.": 0, start + "Warrenton.": 3}, "Warrenton") == start + "go home."
    assert text_of({start + "Warrington.": 0, start + "Warrenton.": 3}, "Warrenton") == start + "Warrenton."


@pytest.mark.parametrize(
    ("heard", "repeated", "term"),
    [
        (" Kubectl now.", " Kubectl kubectl now.", "kubectl"),
        (" Kubectl runs, then go.", " Kubectl runs, then kubectl.", "kubectl"),
        ("ความทรงจำ", "ความทรงจำ ความทรงจำ", "ความ"),
    ],
    ids=["doubled", "again", "unspaced"],
)
def test_a_term_is_the_same_one_with_a_capital_or_a_space(heard, repeated, term):
    assert text_of({heard: 0, repeated: 2}, term) == heard


def test_no_words_are_skipped_to_reach_a_term():
    costs = {" Tudi skrovna sreča.": 0, " Tudi skromna sreča.": 3, " Skromna sreča.": 3}
    assert text_of(costs, "skromna") == " Tudi skromna sreča."


def test_the_beginning_of_a_term_earns_nothing():
    assert text_of({"上海": 0, "阿里海": 1}, "阿里巴巴") == "上海"


def test_a_term_makes_a_text_neither_more_nor_less_sure():
    model = hearing({" Ask Warrington now.": 0, " Ask Warrenton now.": 8, " Ask Wellington now.": 1})
    assert search(model, ["Warrenton"]).logprob == pytest.approx(search(model).logprob, abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_with_terms_that_do_not_fit_the_search_is_that_with_no_glossary(seed):
    def babble(so_far):
        logits = np.full(TOKENIZER.eot + 1, -12, np.float32)
        logits[[*b" abc", TOKENIZER.eot]] = np.random.default_rng([seed, *so_far]).normal(size=5)
        logits[TOKENIZER.eot] += len(so_far) / 5 - 4
        return logits

    options = {"beam_size": random.Random(seed).randint(1, 5), "patience": 1 + seed % 2}
    assert search(babble, ["abxyzw", "c qrst", "鸿蒙"], **options) == search(babble, **options)


def test_a_sample_is_helped_only_well_into_a_term():
    glossary = Glossary(["Montfichet", "阿里巴巴"], TOKENIZER)

    def helped(text):
        return [bytes(one.tokens.tolist()) for one in glossary.sampling_biases(tuple(text), 0)]

    assert [helped(text) for text in (b" Ask", b" Ask Mo", b" Ask Montf")] == [[], [], [b"i"]]
    assert helped("阿".encode()[:1]) == helped("阿".encode()) == []


def test_chinese_terms_that_nobody_says_change_nothing(model, speech):
    clips = [row["audio"] for row in speech("multilingual") if row.get("locale") == "zh-CN"][1:8:2]

    def texts(*terms):
        return [one.result().text for one in model.stream_many(clips, language="zh", glossary=terms)]

    assert texts("阿里巴巴", "腾讯", "深圳", "鸿蒙", "魏鹏") == texts()
