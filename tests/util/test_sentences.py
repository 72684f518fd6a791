"""Where sentences end."""

import pytest

from stapes.languages import LANGUAGES
from stapes.util import sentences


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "Mr. J. R. Smith met Gen. Lee at No. 10.|He was 30.|Peter was not.|So was I.|Mary left."),
        (
            "en",
            'He left the U.S.|The U.S. Army stayed, e.g. The Rangers.|"Why?" he asked.|"No."|iPhones ring.',
        ),
        ("en", "A. A. Milne chose plan B.|It was 5 p.m. on St. Mark's Day...|Well…|Go!"),
        ("de", "Am 3. Mai kam Ludwig XIV. Richtung Bonn.|Es war 1990.|Peter wurde 30.|Dann kam z. B. Anna."),
        ("de", "Es sind ca. 20 Leute, u. a. Lehrer bzw. Eltern.|„Gut.“|Siehe Nr. 4 vom 3.10. Seite zwei."),
        (None, "Der 2. Platz ist gut.|He was 30.|The rest is known."),
        ("fr", "M. Dupont et Mme. Roy en ont 3.|Paul a dit : « Il y en a. »|Marie rit."),
        ("es", "La Dra. Ruiz vive en EE. UU. desde 2001.|¿Y tú?|¡Yo no!"),
        ("tr", "2. Dünya Savaşı bitti.|Sayı 20.|Bu az."),
        ("pl", "Mieszka przy ul. Długiej, np. Anna.|Dałem im.|Koniec."),
        ("ru", "А. С. Пушкин жил в г. Москве.|Это я.|Пётр ушёл."),
        ("el", "Πού είναι ο κ. Νίκος;|Εδώ."),
        ("hi", "डॉ. शर्मा यहाँ है.|वह आया।|ठीक है"),
        ("ar", "وصل د. أحمد.|هل رأيته؟|نعم"),
        ("ka", "ის მოვიდა.|მე წავედი."),
        ("ko", "네.|알겠습니다."),
    ],
)
def test_not_every_dot_ends_a_sentence(language, text):
    assert sentences.split_sentences(text.replace("|", " "), language) == text.split("|")


def test_sentences_without_spaces():
    assert sentences.split_sentences("你好。是3.5吗？是！", "zh") == ["你好。", "是3.5吗？", "是！"]


def test_the_tables_name_whispers_languages():
    named = " ".join([*sentences._LEADING, *sentences._OPENERS, sentences._ORDINALS_HAVE_DOTS])
    assert set(named.split()) <= set(LANGUAGES)
