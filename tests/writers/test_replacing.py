"""A glossary's replacements."""

import re
from dataclasses import replace

import pytest

from stapes.errors import OptionError, StapesWarning
from stapes.live.replacing import LiveReplacer
from stapes.live.transcript import words_of
from stapes.util.term_lists import parse_terms, replacements_in, spoken_terms
from stapes.writers.replacing import Replacer
from tests.writers.test_subtitles import segment, spoken


def replaced(glossary, *segments):
    replacer = Replacer(glossary.split(";"))
    return replacer.add(segments) + replacer.finish()


def times(one):
    return [(word.word, word.start, word.end) for word in one.words]


@pytest.mark.parametrize(
    ("glossary", "text", "expected"),
    [
        ("Shivon => Siobhán", " Shivon's (Shivon), Shivonne.", " Siobhán's (Siobhán), Shivonne."),
        ("Mark => Marc", " Mark, mark it.", " Marc, mark it."),
        ("shivon => Siobhán", " SHIVON and Shivon", " Siobhán and Siobhán"),
        ("cube control => kubectl", " Cube control. Use Cube  Control.", " Kubectl. Use kubectl."),
        ("Jon => John;Jon Smyth => J. Smith", " Jon Smyth met Jon.", " J. Smith met John."),
        ("Jon => Jon Smith;lee => Dr. Lee", " Jon, Jon Smith, Dr. Lee", " Jon Smith, Jon Smith, Dr. Lee"),
        ("Ann => Bob;Bob => Ann", " Ann and Bob", " Bob and Ann"),
        ("won => one;5 => five", " I won't say 3.5 or 5,000: won 5.", " I won't say 3.5 or 5,000: one five."),
        ("US => U.S.", " Tell us of the US.", " Tell us of the U.S."),
        ("O'Brian => Ó Briain", " Mr O’Brian", " Mr Ó Briain"),
        ("Jose\u0301 => Pepe;Jose => no", " José and Jose\u0301", " Pepe and Pepe"),
        (r"c++ => $1 \g<0>", " In C++ or C", r" In $1 \g<0> or C"),
        ("王为 => 王伟;open ai => OpenAI", "我是王为，在open ai工作。", "我是王伟，在OpenAI工作。"),
        ("राम => श्याम", " राम रामायण आराम", " श्याम रामायण आराम"),
        ("علي => عليّ", " قال علي، عليه", " قال عليّ، عليه"),
    ],
)
def test_whole_words_are_replaced(glossary, text, expected):
    for one in (spoken(re.sub(" +", " ", text)), segment(text, 0, 1)):
        (found,) = replaced(glossary, one)
        assert found.text == expected
        assert found.words is None or "".join(word.word for word in found.words) == expected


def test_new_words_take_the_time_of_the_old_and_no_other_moves():
    said = spoken(" Run cube control Shivon, wanna go?", word_s=1)
    (found,) = replaced("cube control => kubectl;Shivon => Siobhán;wanna => aaa bbb", said)
    assert times(found) == [
        (" Run", 0, 1),
        (" kubectl", 1, 3),
        (" Siobhán,", 3, 4),
        (" aaa", 4, 4.5),
        (" bbb", 4.5, 5),
        (" go?", 5, 6),
    ]


def test_a_phrase_runs_across_segments_but_not_across_speakers_or_silences():
    first, second = spoken(" Ask Jon", word_s=1), spoken(" Smyth, please.", 2, word_s=1)
    assert [one.text for one in replaced("Jon Smyth => John Smith", first, second)] == [
        " Ask John",
        " Smith, please.",
    ]
    assert [one.text for one in replaced("Jon Smyth => him", first, second)] == [" Ask him,", " please."]
    both = replaced("Jon Smyth => him;Jones => Li", first, spoken(" Smyth-Jones now", 2))
    assert [one.text for one in both] == [" Ask him-", "Li now"]
    (joined,) = replaced("Jon Smyth => him", first, spoken(" Smyth.", 2, word_s=1))
    assert (joined.end, times(joined)) == (3, [(" Ask", 0, 1), (" him.", 1, 3)])
    for apart in (replace(second, speaker="Bob"), spoken(" Smyth.", 9)):
        assert replaced("Jon Smyth => him", first, apart) == [first, apart]


def test_only_what_may_begin_a_phrase_is_held_back():
    replacer = Replacer(["Jon Smyth => John Smith"])
    assert len(replacer.add([spoken(" Ask Ann")])) == 1
    assert replacer.add([spoken(" or Jon")]) == []
    assert [one.text for one in replacer.add([spoken(" himself.")])] == [" or Jon", " himself."]


def test_live_words_are_replaced_before_they_are_committed():
    replacer, words = (
        LiveReplacer(["cube control => kubectl"]),
        words_of([spoken(" Run cube control on cube")]),
    )
    given = [replacer.add(part, is_last=not part) for part in (words[:2], words[2:], [])]
    assert [[one.word.word for one in part] for part in given] == [[" Run"], [" kubectl", " on"], [" cube"]]


def test_a_transcription_makes_them_and_is_otherwise_the_same(model, samples):
    options = {"language": "en", "beam_size": 1, "word_timestamps": True}
    plain = model.transcribe(samples, **options)
    glossary = ["smallest bone => tiny stapes", "hear more => no"]  # the last word may begin the second
    corrected = model.transcribe(samples, glossary=glossary, **options)
    assert not corrected.segments[0].tokens
    assert corrected.text == plain.text.replace("smallest bone", "tiny stapes") != plain.text
    assert [one[1:] for one in times(corrected.segments[0])] == [one[1:] for one in times(plain.segments[0])]
    with model.listen(glossary=glossary, language="en", beam_size=1) as live:
        live.feed(samples)
        live.finish()
        assert "The tiny stapes in" in "".join(event.text for event in live if event.kind == "committed")
    with pytest.raises(OptionError, match="needs a text on each side"):
        model.transcribe(samples, glossary=["um =>"])


@pytest.mark.parametrize(
    "text",
    [
        "Shivon => Siobhán\nJon Smyth => John Smith",
        "Corrections:\r\n\r\n- Shivon=>Siobhán  # our guest\r\n- Jon  Smyth ==> John Smith",
        "1. Shivon ⇒ Siobhán\n2. Jon Smyth \uf0e8 John Smith",
        "Shivon,=>,Siobhán,,\nJon Smyth,=>,John Smith,,",
        "Shivon\t=>\tSiobhán\nJon Smyth\t=>\tJohn Smith",
        '"Shivon => Siobhán";\n"Jon Smyth => John Smith";',
        "“Shivon” => “Siobhán”\n`Jon Smyth` => **John Smith**",
        '["Shivon => Siobhán", "Jon Smyth => John Smith", "Shivon => Siobhán"]',
    ],
)
def test_a_list_is_read_as_people_save_it(text):
    entries = parse_terms(text, "fix.txt")
    assert replacements_in(entries) == [("Shivon", "Siobhán"), ("Jon Smyth", "John Smith")]
    assert spoken_terms(entries) == []


def test_terms_and_replacements_share_a_list_and_quotes_keep_a_side_whole():
    entries = parse_terms('Zoë\n"1. FC" => "Smith, ""Jo"" (Jr)"\nC sharp => C#\nkubectl, Istio', "fix.txt")
    assert spoken_terms(entries) == ["Zoë", "kubectl", "Istio"]
    assert replacements_in(entries) == [("1. FC", 'Smith, "Jo" (Jr)'), ("C sharp", "C#")]


def test_a_heading_is_no_replacement():
    with pytest.warns(StapesWarning, match="a heading above the replacements"):
        assert replacements_in(parse_terms("From => To\nJon => John", "fix.txt")) == [("Jon", "John")]
    assert replacements_in(parse_terms("wrong => right", "fix.txt")) == [("wrong", "right")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Shivon -> Siobhán", "write wrong => right"),
        ("Siobhán <= Shivon", "write wrong => right"),
        ("Shivon =>", "needs a text on each side"),
        ("a => b, c => d", "has several arrows"),
        ("Shivon, Shevaun => Siobhán", "may have several texts"),
        ("Shivon => Siobhán (our guest)", "or a note"),
        ("Shivon => Siobhán - our guest", "or a note"),
        ("Jon => Jonathan", "an earlier line makes 'John'"),
        ("a => " + "b" * 200, "is too long"),
    ],
)
def test_a_doubtful_line_is_refused_by_its_number(line, cause):
    with pytest.raises(OptionError, match=rf"fix\.txt: line 3 .*{cause}"):
        parse_terms(f"Jon => John\n\n{line}", "fix.txt")
