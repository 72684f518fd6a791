"""What a large glossary costs."""

import random
import tracemalloc

import pytest

from stapes import OptionError
from stapes.options import MAX_TERM_LENGTH, Options
from stapes.search.glossary import Glossary
from stapes.serve.params import ApiError, resolve_options


def test_an_overlong_term_is_refused_by_the_library_and_the_server():
    Options(glossary=["x" * MAX_TERM_LENGTH])
    with pytest.raises(OptionError, match=r"may have 200 characters.*'word word .* has 40000$"):
        Options(glossary=["Ann", "word " * 8000])
    with pytest.raises(ApiError, match="glossary may have"):
        resolve_options({}, {"glossary": ["word " * 8000]})


def test_memory_follows_the_size_of_the_glossary_and_not_the_length_of_its_terms(model):
    letters = "".join(random.Random(0).choices("ᚠᚢᚦᚨᚱᚲᚷᚹᚺᚾᛁᛃᛇᛈᛉᛊ", k=4000))
    model.spec.tokenizer.encode("loaded")

    def peak(length):
        terms = [letters[at : at + length] for at in range(0, len(letters), length)]
        tracemalloc.start()
        try:
            Glossary(terms, model.spec.tokenizer)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(MAX_TERM_LENGTH) < 1.5 * peak(MAX_TERM_LENGTH // 10)
