import json
import random

import numpy as np
import pytest

from stapes.checkpoints import locate, read_checkpoint
from stapes.checkpoints.vocabulary import spell_merges, spell_tokens
from stapes.errors import OptionError
from stapes.model.tokenizer import Tokenizer

TEXTS = [
    "",
    " It's 3:45, and they'll've paid $1,234.50 (I'M sure).",
    "  two spaces,\ta tab\r\nand a line  ",
    "Où est l'été ? Größe, señor, İstanbul, Łódź, Việt Nam",
    "Съешь ещё этих мягких булок. Ξεκινάμε τώρα.",
    "今天天气很好。東京へ行きます。안녕하세요",
    "مرحبًا بالعالم שלום עולם ۱۲۳",
    "नमस्ते दुनिया வணக்கம் বাংলা ಕನ್ನಡ සිංහල",
    "สวัสดีครับ ភាសាខ្មែរ မြန်မာ བོད་སྐད ქართული Հայերեն አማርኛ",
    "👩‍👩‍👧 ♪ é \u00a0\u200b\x00 ½²",
]


@pytest.fixture(scope="module")
def tokenizer():
    return read_checkpoint(locate("tiny")).tokenizer


@pytest.fixture(scope="module")
def reference(published_tiny):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(published_tiny)


@pytest.mark.parametrize("text", TEXTS)
def test_text_is_split_as_transformers_splits_it(tokenizer, reference, text):
    tokens = tokenizer.encode(text)
    assert tokens == reference.encode(text, add_special_tokens=False)
    assert tokenizer.decode(tokens) == text


def test_random_mixtures_are_split_alike(tokenizer, reference):
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices("".join(TEXTS), k=rng.randrange(40)))
        assert tokenizer.encode(text) == reference.encode(text, add_special_tokens=False), text


def test_special_tokens_are_where_transformers_has_them(tokenizer, reference):
    places = {
        "endoftext": tokenizer.eot,
        "startoftranscript": tokenizer.sot,
        "translate": tokenizer.translate,
        "transcribe": tokenizer.transcribe,
        "startoflm": tokenizer.sot_lm,
        "startofprev": tokenizer.sot_prev,
        "nocaptions": tokenizer.no_speech,
        "notimestamps": tokenizer.no_timestamps,
        "0.00": tokenizer.timestamp_begin,
    } | {code: tokenizer.language_token(code) for code in tokenizer.languages}
    assert places == {name: reference.convert_tokens_to_ids(f"<|{name}|>") for name in places}
    assert [tokenizer.blank] == reference.encode(" ", add_special_tokens=False)


@pytest.mark.parametrize(
    ("n_pieces", "n_vocab", "sot", "transcribe", "timestamp_begin", "n_languages"),
    [
        (50256, 51864, 50257, 50358, 50363, 1),
        (50257, 51865, 50258, 50359, 50364, 99),
        (50257, 51866, 50258, 50360, 50365, 100),
    ],
)
def test_the_three_layouts(n_pieces, n_vocab, sot, transcribe, timestamp_begin, n_languages):
    made = Tokenizer(b"", np.zeros(n_pieces + 1, np.uint32), n_vocab)
    assert (made.sot, made.transcribe, made.timestamp_begin) == (sot, transcribe, timestamp_begin)
    assert (len(made.languages), made.multilingual) == (n_languages, n_languages > 1)
    assert made.language_token("en") == sot + 1


def test_a_language_without_a_token_is_refused(tokenizer):
    with pytest.raises(OptionError, match="no token for Cantonese"):
        tokenizer.language_token("yue")


def test_text_cannot_spell_a_special_token(tokenizer):
    text = "<|endoftext|><|fr|><|0.00|>"
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_decoding_skips_special_tokens_and_survives_half_a_character(tokenizer):
    tokens = [tokenizer.sot, tokenizer.timestamp_begin, *tokenizer.encode("ok"), 50256, tokenizer.eot]
    assert tokenizer.decode(np.array(tokens)) == "ok"
    assert tokenizer.decode([tokenizer.ranks()[b"\xe4"]]) == "\ufffd"


def test_the_table_may_be_a_view_of_a_mapped_file(tokenizer):
    view = Tokenizer(memoryview(tokenizer.pieces), tokenizer.offsets, tokenizer.n_vocab)
    assert view.decode(view.encode(TEXTS[3])) == TEXTS[3]


def test_spellings_and_merges_are_rebuilt_as_published(tokenizer, reference):
    ours = [spelling.replace("<|nospeech|>", "<|nocaptions|>") for spelling in spell_tokens(tokenizer)]
    assert ours == reference.convert_ids_to_tokens(list(range(tokenizer.n_vocab)))
    published = json.loads((locate("tiny").path / "tokenizer.json").read_bytes())["model"]["merges"]
    assert spell_merges(tokenizer) == published
