"""Normalisation, error counts and intervals."""

import random
from pathlib import Path

import jiwer
import numpy as np
import pytest
from whisper_normalizer.english import EnglishTextNormalizer

from stapes.datasets.rows import Row
from stapes.evaluate.inference import RowHypothesis
from stapes.evaluate.normalise import normalise
from stapes.evaluate.passages import passages_of
from stapes.evaluate.scores import bootstrap_interval, change_interval, count_errors, rates
from stapes.languages import LANGUAGES


@pytest.mark.parametrize(
    ("language", "reference", "hypothesis"),
    [
        ("en", "Mr. Smith won’t pay twenty-five dollars.", "mister smith will not pay $25"),
        ("en", "It was (as my aunt (Jo) says) cold (laughs).", "it was as my aunt Jo says cold (music)"),
        ("en", "It was *really* cold *laughs* {cough}.", "it was really cold"),
        ("en", "The student(s) saw a < b and c > d <unk>", "the students saw a b and c d"),
        ("de", "Er kam (wie immer) zu spät. (Applaus)", "er kam wie immer zu spät"),
        ("zh", "北京（首都）很大（笑）", "北京首都很大"),
        ("it", "Premere ventitré, o un tasto [bip].", "premere 23 o 1 tasto"),
        ("it", "il primo maggio alle 10:30", "Il 1º maggio alle 10.30"),
        ("it", "interno zero zero sette o duecento trenta", "interno 007 o 230"),
        ("fr", "le premier mai, deux mille euros", "le 1er mai, 2\u202f000 euros"),
        ("de", "am dritten Mai neunzehnhundertvierundachtzig", "am 3. Mai 1984"),
        ("es", "tres coma cinco y mil doscientas", "3,5 y 1.200"),
        ("ru", "в двух домах", "в 2 домах"),
        ("ru", "Ёлка ещё в трех домах", "елка еще в 3 домах"),
        ("ru", "все еще", "всё ещё"),
        ("ro", "Ştiinţă şi şase ţări", "Știință și 6 țări"),
        ("ar", "ذَهَبَ مُحَمَّدٌ إِلَى هٰذَا البيـت", "ذهب محمد إلى هذا البيت"),
        ("tr", "İki ırmak", "2 IRMAK"),
        ("zh", "二零二四年，有一百零一个人。", "2024年 有101个人"),
        ("zh", "我们学习汉语", "我們學習漢語"),
        ("yue", "佢有三萬蚊", "佢有30000蚊"),
        ("sr", "Ljubav, DŽEP i pet konja", "Љубав, џеп и 5 коња"),
        ("bs", "Љубав и пет коња", "Ljubav i 5 konja"),
        ("de", "fünfzig Prozent von zwölf Euro", "50 % von 12 €"),
        ("de", "50% von 12 €", "fünfzig Prozent von zwölf Euro"),
        ("fr", "dix pour cent, soit trois dollars", "10%, soit $3"),
        ("ru", "на пять процентов", "на 5%"),
        ("tr", "yüzde on indirim", "%10 indirim"),
        ("zh", "增长了百分之二十", "增长了20%"),
        ("ko", "이십삼년에", "23년에"),
        ("hi", "तेईस लोग", "२३ लोग"),
        ("bn", "তেইশ জন", "23 জন"),
        ("th", "ยี่สิบสามคน", "23 คน"),
    ],
)
def test_what_sounds_the_same_is_no_error(language, reference, hypothesis):
    assert rates([count_errors(reference, hypothesis, language)]) == (0, 0)


@pytest.mark.parametrize(
    ("language", "reference", "hypothesis", "errors"),
    [
        ("it", "premere ventitré", "premere 24", (1, 2)),
        ("it", "premere 23", "premere ventitré", (0, 2)),
        ("de", "zwölf Euro", "12 %", (1, 2)),
        ("de", "zwölf Euro", "12", (1, 2)),
        ("sr", "pet konja", "пет кона", (1, 2)),
        ("it", "perché", "perche", (1, 1)),
        ("ru", "мой", "мои", (1, 1)),
        ("be", "усё", "усе", (1, 1)),  # Belarusian always writes the dots
        ("hi", "किताब", "कुतुब", (1, 1)),  # only the marks differ
        ("zh", "我用 iPhone 打字", "我用iphone打子", (1, 5)),
        ("en", "It was (very) cold.", "It was cold.", (1, 4)),
        ("fr", "", "merci beaucoup", (2, 0)),
        (None, "One 2", "", (2, 2)),
    ],
)
def test_what_differs_is_counted(language, reference, hypothesis, errors):
    assert count_errors(reference, hypothesis, language)[:2] == errors


def test_a_change_has_an_interval_from_five_rows_with_words():
    before, after = ([count_errors("uno due", heard, "it")] * 5 for heard in ("uno", "uno due"))
    assert change_interval(before, after) == (-50, -50)
    silence = count_errors("", "", "it")
    assert change_interval([*before[1:], silence], [*after[1:], silence]) is None


def test_numbers_never_break_a_language():
    text = "0 007 21 1984 3,05 1.000.000 " + "9" * 15 + " " + "1" * 5000
    spelled = [code for code in LANGUAGES if not any(map(str.isdigit, normalise(text[:-5001], code)))]
    assert len(spelled) >= 72
    assert normalise(text, "it").endswith("uno uno")


def test_english_agrees_with_jiwer_after_whispers_normaliser():
    references = ["It's the colour of Dr. Lee's two cars.", "Um, nineteen eighty-four was cold."]
    hypotheses = ["It is a color of doctor Lee's 2 carts", "1984 was very cold"]
    normal = [list(map(EnglishTextNormalizer(), texts)) for texts in (references, hypotheses)]
    ours = rates([count_errors(*pair, "en") for pair in zip(references, hypotheses, strict=True)])
    assert ours == pytest.approx((100 * jiwer.wer(*normal), 100 * jiwer.cer(*normal)))
    assert ours[0] > 0


def test_the_interval_is_that_of_theory():
    wrong = np.random.default_rng(1).binomial(10, 0.2, 1000)
    centre, reach = 10 * wrong.mean(), 1.96 * 10 * wrong.std() / 1000**0.5
    assert bootstrap_interval(wrong, [10] * 1000) == pytest.approx((centre - reach, centre + reach), abs=0.1)


def test_a_long_row_is_scored_in_passages_that_add_up():
    chance = random.Random(0)
    reference = ["".join(chance.choices("abcdefg", k=5)) for _ in range(600)]
    kept = [n for n in range(600) if not 300 <= n < 360]  # a word a second, and a minute is skipped
    phrases = tuple((n, n + 1, f" {reference[n]}" + " extra" * (n % 50 == 7)) for n in kept)
    row = Row(origin="", audio=Path(), text=" ".join(reference), duration_s=600)
    passages = passages_of(row, RowHypothesis(phrases, None), None)
    assert [word for one in passages for word in one.reference] == reference
    assert sum(one.errors.wrong_words for one in passages) == 60 + 10
    worst = max(passages, key=lambda one: one.errors.wrong_words)
    assert (worst.start_s, worst.end_s) == pytest.approx((300, 360), abs=1)
    assert sum(one.errors.wrong_words for one in passages_of(row, RowHypothesis((), None), None)) == 600
