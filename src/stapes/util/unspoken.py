"""What transcripts hold besides speech: descriptions of sounds, in brackets."""

import re

ROUND_BRACKETS = re.compile(r"[(（]([^()（）]*)[)）]")
_STARS_OR_BRACES = re.compile(r"\*([^*]+)\*|\{([^{}]+)\}")
_SOUND = re.compile(
    r"(?:laugh|chuckl|giggl|cough|sigh|gasp|groan|grunt|sniff|sneez|sob|scream|cheer|clap|applaud|whisper"
    r"|mumbl|murmur|chatter|breath|exhal|inhal|ring|beep|buzz|bark|knock|slam|creak|chirp|rustl|click"
    r"|paus|shout|sing|hum|whistl|stutter|yawn|scoff|chim|honk|thud)(?:e|es|s|ed|[bmp]?ing)?"
    r"|laughter|applause|music|silence|noises?|static|cross-?talk|inaudible|unintelligible|indistinct"
    r"|unclear|throat|cries|crying|footsteps|gunshots?|sic|ph|phonetic|language"
    r"|lachen|lacht|gelächter|beifall|applaus|musik|unverständlich|rires?|applaudissements|musique"
    r"|risas?|risos|aplausos|música|risate|applausi|musica|gelach|muziek|śmiech|oklaski|muzyka"
    r"|смех|аплодисменты|музыка|неразборчиво|笑|笑声|笑聲|掌声|掌聲|音乐|音樂|音楽|拍手|웃음|박수|음악"
    r"|ضحك|تصفيق|موسيقى|हँसी|तालियाँ|संगीत|kahkahalar|gülüşmeler|alkışlar?|müzik"
)
_ABOUT_A_SOUND = re.compile(
    r"audience|crowd|all|both|people|man|woman|baby|dogs?|birds?|doors?|phone|bell|background|and|in|clears"
    r"|clearing|long|short|loud|soft|gentle|upbeat|dramatic|heavy|deep|foreign|speaking|speaks|playing|plays"
    r"|he|she|they|continues|ends|fades|(?:loud|soft|deep|heavi|nervous|quiet)ly|\d+"
)
# Descriptions of sounds have no pronouns, few conjunctions and no punctuation of a sentence.
_OF_SPEECH = re.compile(
    r"[.?!。？！]|\b(?:i|you|we|it|that|this|is|was|not|no|yes|or|so|but|if|which|for|of|at|said)\b",
    re.IGNORECASE,
)
_MOST_CAPTION_WORDS = 3


def spoken_text(text: str) -> str:
    """Return the text without the sounds that it notes, and with other words out of their round brackets."""
    text = _STARS_OR_BRACES.sub(lambda one: " " if is_sound(one[1] or one[2]) else one[0], text)
    text = re.sub(r"(?<=[^\W\d_]{2})\(([a-z]{1,2})\)", r"\1", text)  # as in "student(s)"
    return re.sub("[()（）]", " ", ROUND_BRACKETS.sub(lambda one: " " if is_sound(one[1]) else one[0], text))


def is_caption(bracketed: str) -> bool:
    """Return whether words in round brackets, on a subtitle's line of their own, describe a sound."""
    is_brief = len(bracketed.split()) <= _MOST_CAPTION_WORDS and not _OF_SPEECH.search(bracketed)
    return is_brief or is_sound(bracketed)


def is_sound(bracketed: str) -> bool:
    """Return whether the words in a pair of round brackets name a sound, as "audience laughs" does."""
    words = [word for word in re.split(r"[\s,.:;!…]+", bracketed.lower()) if word]
    others = [word for word in words if not _SOUND.fullmatch(word)]
    return len(others) < len(words) and all(map(_ABOUT_A_SOUND.fullmatch, others))
