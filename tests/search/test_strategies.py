"""The rules and the search, against Transformers' and on logits made for the purpose."""

import numpy as np
import pytest
import torch
from transformers import AutoProcessor, GenerationConfig, WhisperForConditionalGeneration
from transformers.generation.logits_process import WhisperTimeStampLogitsProcessor

import stapes
from stapes.audio import read_audio
from stapes.checkpoints import locate, read_checkpoint
from stapes.errors import ModelError
from stapes.ops.numpy_ops import NumpyOps
from stapes.options import Options
from stapes.search.logit_filters import LogitFilters
from stapes.search.strategies import BeamSearch, Sampling, StepCandidates

EOT, TIME, VOCABULARY = 50257, 50364, 51865
A, B, C = 1000, 1001, 1002


@pytest.fixture(scope="module")
def tiny():
    return read_checkpoint(locate("tiny"))


def candidates_of(search, hypothesis, logits):
    spans = search.filters.allowed(hypothesis.tokens, hypothesis.last_time)
    summary = NumpyOps().topk_logsumexp(logits[None], np.array([spans]), search.candidates)
    return StepCandidates(logits, spans, *(part[0].tolist() for part in summary))


def run(search, probabilities):
    """Search a model that is a table from the text so far to its next tokens' probabilities."""
    while search.live:
        candidates = []
        for hypothesis in search.live:
            logits = np.full(VOCABULARY, -np.inf, np.float32)
            for token, probability in probabilities.get(hypothesis.tokens, {EOT: 1}).items():
                logits[token] = np.log(probability)
            candidates.append(candidates_of(search, hypothesis, logits))
        search.advance(candidates)
    return search.best()


def searcher(tiny, kind=BeamSearch, *more, limit=20, **options):
    options = Options(**{"timestamps": False} | options)
    return kind(LogitFilters(tiny.tokenizer, tiny.settings, options), options, limit, *more)


GARDEN_PATH = {(): {A: 0.6, B: 0.4}, (A,): {A: 0.4, B: 0.3, C: 0.3}, (B,): {C: 1}}


def test_a_beam_finds_what_greed_misses(tiny):
    assert run(searcher(tiny, beam_size=1), GARDEN_PATH).tokens == (A, A)
    best = run(searcher(tiny, beam_size=2), GARDEN_PATH)
    assert (best.tokens, best.ended) == ((B, C), True)
    assert best.logprob == pytest.approx(np.log(0.4))


def test_length_penalty(tiny):
    table = {(): {A: 0.55, B: 0.45}, (B,): {C: 1}}
    assert run(searcher(tiny, beam_size=2), table).tokens == (B, C)
    assert run(searcher(tiny, beam_size=2, length_penalty=0), table).tokens == (A,)


def test_the_limit_ends_a_text_that_the_model_does_not(tiny):
    best = run(searcher(tiny, limit=3), {(A,) * n: {A: 1} for n in range(9)})
    assert (best.tokens, best.ended) == ((A, A, A), False)


def test_sampling_follows_the_temperature_and_the_seed(tiny):
    def draws(temperature):
        searches = (searcher(tiny, Sampling, temperature, [seed], best_of=1) for seed in range(300))
        return [run(search, {(): {A: 0.75, B: 0.25}}).tokens for search in searches]

    warm = draws(1.0)
    assert warm == draws(1.0)
    assert warm.count((A,)) == pytest.approx(225, abs=23)  # three deviations
    assert draws(0.5).count((A,)) == pytest.approx(270, abs=16)


def test_no_usable_token_is_an_error(tiny):
    with pytest.raises(ModelError, match="no usable token"):
        run(searcher(tiny), {(): {A: np.nan}})


def test_timestamp_rules_are_those_of_transformers(tiny):
    theirs = WhisperTimeStampLogitsProcessor(
        GenerationConfig.from_pretrained(locate("tiny").path), begin_index=1
    )
    random, kinds = np.random.default_rng(0), set()
    for _ in range(12):
        search = searcher(tiny, beam_size=1, timestamps=True)
        while search.live:
            (hypothesis,) = search.live
            logits = 3 * random.standard_normal(VOCABULARY, dtype=np.float32)
            logits[EOT + 1 : TIME] = -np.inf
            logits[TIME:] += random.uniform(2, 9) - 0.03 * (
                np.arange(TIME, VOCABULARY) - max(TIME, hypothesis.last_time)
            )
            wanted = theirs(torch.tensor([[0, *hypothesis.tokens]]), torch.tensor(logits[None]))[0]
            seen = candidates_of(search, hypothesis, logits)
            spans, log_sum = seen.choices()
            allowed = np.concatenate([np.arange(*seen.ranges[span]) for span in spans])
            np.testing.assert_array_equal(allowed, np.flatnonzero(wanted.isfinite()))
            assert log_sum == pytest.approx(wanted.logsumexp(0).item(), rel=1e-5)
            kinds.add((len(spans), *(token >= TIME for token in hypothesis.tokens[-2:])))
            search.advance([seen])
    assert len(kinds) >= 7


@pytest.mark.parametrize(("task", "prompt"), [("transcribe", None), ("translate", "Anatomy, the stapes.")])
def test_greedy_tokens_are_those_of_transformers(sample, task, prompt):
    samples, folder = read_audio(sample), locate("tiny").path
    processor = AutoProcessor.from_pretrained("openai/whisper-tiny")
    wanted = WhisperForConditionalGeneration.from_pretrained(folder).generate(
        processor(samples, sampling_rate=16000, return_tensors="pt").input_features,
        language="en",
        task=task,
        prompt_ids=processor.get_prompt_ids(prompt, return_tensors="pt") if prompt else None,
    )
    result = stapes.load("tiny", precision="f32").transcribe(
        samples,
        language="en",
        task=task,
        prompt=prompt,
        exact=True,
        timestamps=False,
        beam_size=1,
        temperature=0,
    )
    assert list(result.segments[0].tokens) == [token for token in wanted[0].tolist() if token < EOT]


def test_poor_texts_that_end_first_do_not_stop_a_better_one(tiny):
    table = {(): {A: 0.8, B: 0.2}, (B,): {EOT: 0.6, C: 0.4}, (A,): {A: 1}, (A, A): {A: 1}, (A, A, A): {A: 1}}
    assert run(searcher(tiny, beam_size=2), table).tokens == (A, A, A, A)
    assert run(searcher(tiny, beam_size=2, exact=True), table).tokens == (B, C)  # as the reference stops
