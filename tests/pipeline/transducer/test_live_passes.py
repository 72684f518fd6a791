"""A pass decodes its whole window again, and must give just the words after the committed ones."""

import pytest

from stapes.pipeline.checks import NO_CHECKS
from stapes.pipeline.recognizer import CommittedAudio, CommittedContext
from tests.support.scripted import texts, voice
from tests.support.scripted_transducer import ScriptedTransducer, emitted, recognizer


def new_text(context, reading, ends_in_pause=False):
    """Each word of the `reading` lasts 0.4 s, or 20 positions."""
    words = emitted(*((word, at * 0.4, (at + 1) * 0.4) for at, word in enumerate(reading.split())))
    decoder = recognizer(NO_CHECKS).new_live_passes().decoder(context, ends_in_pause)
    return "".join(texts(ScriptedTransducer(words).run(decoder, voice(3))))


@pytest.mark.parametrize(
    ("committed", "positions", "reading", "new"),
    [
        (" We went to", 60, "We went to the sea.", " the sea."),
        (" We went to", 76, "We went to the sea.", " the sea."),  # the times have moved
        (" We went to", 44, "We went to the sea.", " the sea."),
        (" We want two", 60, "We went to the sea.", " the sea."),  # the words have changed
        (" No no", 40, "No no no no.", " no no."),
        (" We went", 40, "We went, and ate.", ", and ate."),
        (" We went.", 40, "We went and ate.", " And ate."),
        (" Ask Dr.", 40, "Ask Doctor who.", " who."),
        (" We went", 40, "We went.", ""),  # every window is closed with a full stop
    ],
)
def test_a_pass_goes_on_from_the_committed_words(committed, positions, reading, new):
    assert new_text(CommittedContext(committed, positions), reading) == new


def test_the_full_stop_of_a_committed_word_comes_at_the_pause():
    assert new_text(CommittedContext(" We went", 40), "We went.", ends_in_pause=True) == "."


def test_an_earlier_utterance_is_heard_and_not_written_again():
    context = CommittedContext(earlier=[CommittedAudio(voice(0.8), " Yes yes.")])
    assert new_text(context, "Yes yes. Yes please.") == " Yes please."


def test_an_utterance_that_gets_no_text_after_another_is_decoded_alone():
    context = CommittedContext(earlier=[CommittedAudio(voice(0.8), " Yes.")])
    engine = ScriptedTransducer(emitted(("Yes.", 0, 0.8)), emitted(("Ja.", 0, 1)))
    decoder = recognizer(NO_CHECKS).new_live_passes().decoder(context, ends_in_pause=True)
    assert (texts(engine.run(decoder, voice(1))), engine.requested_s) == ([" Ja."], [1.8, 1.0])
