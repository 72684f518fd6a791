"""What samples/hello.wav says."""

import re


def words(text):
    return re.findall(r"\w+", text.lower())


def plain(text):
    return " ".join(words(text))


SAMPLE_WORDS = words(
    "The smallest bone in your body sits inside your ear and it carries every word that you hear"
)
