"""Where sentences end: at a stop that is not the dot of an abbreviation, an initial or an ordinal.

As in Punkt, a dot that may be both ends a sentence if a word follows that often begins one.
"""

import re
from functools import cache

STOPS = ".!?…。！？．｡؟۔।॥።։။។"
CLOSERS = "\"'”“’‘»«›‹)]）」』》"
# A live pass may begin with the punctuation of a word that an earlier pass has committed.
LATE_MARKS = re.compile(r"[.,!?;:…。，、？！؟،।]+(?!\d)")
_CONTEXT = 40  # characters on each side

# Abbreviations that lead on to another word. One in small letters may also begin with a capital.
_SHARED = "Mr Mrs Ms Dr Prof prof dr Sr Sra Srta Mme Mlle vs cf"
_LEADING = {
    "af": "mnr mev mej ds bv",
    "bg": "гр ул бул проф д-р св напр",
    "ca": "Dra av pl Mn",
    "cs": "ing mgr mudr judr bc doc sv tzv např tj resp ul nám",
    "da": "hr fr frk ca kl bl.a f.eks dvs inkl evt pga",
    "de": "Hr Hrn Fr Dipl Ing Mag bzw ca vgl ggf evtl inkl zzgl sog geb gem bspw Mio Mrd Tsd z.B d.h u.a",
    "el": "κκ δρ καθ αγ π.χ δηλ",
    "en": "Messrs Rev Hon Gov Sen Rep Pres Gen Col Maj Capt Lt Sgt Cpl Adm Mt Ft Fr approx e.g i.e",
    "es": "Dra Sres Dña Lic Ing Sto Sta Av Avda Gral aprox ej EE",
    "et": "hr pr nt lp",
    "fi": "esim mm ns klo tri",
    "fr": "MM Mmes Mgr Pr Ste av bd env",
    "hi": "डॉ डा प्रो पं",
    "hr": "gosp sv npr tzv tj ul",
    "hu": "ifj id özv pl kb ún ill",
    "id": "Bpk Ir Drs Hj Jl Kec Kab",
    "it": "Sig Sigg dott avv ing arch geom On",
    "lt": "gerb pvz šv doc",
    "lv": "piem sv",
    "mr": "डॉ प्रा श्री सौ",
    "nl": "dhr mevr mw mr drs ir ing bijv ca o.a d.w.z",
    "no": "hr ca kl bl.a f.eks dvs inkl pga",
    "pl": "mgr inż hab ks św ul al pl np tzw tj gen płk godz m.in",
    "pt": "Dra Profa Eng Exmo Exma Av Sto Sta",
    "ro": "dl dna ing str sf bd",
    "ru": "ул пр проф акад св тов гр напр т.е т.к т.н",
    "sk": "ing mgr mudr judr doc sv tzv napr resp ul",
    "sl": "mag sv npr tj oz",
    "sr": "др проф св нпр тзв тј ул sv npr tzv tj ul",
    "sv": "kl ca bl.a t.ex dvs s.k",
    "th": "ดร นพ พญ ผศ รศ พ.ศ ค.ศ",
    "tl": "Gng Bb Atty Engr",
    "tr": "Doç Yrd Av Sn Op Uzm Alb örn bkz",
    "uk": "вул просп проф акад св ім напр",
    "vi": "TP TS GS PGS ThS BS",
}
_BEFORE_NUMBERS = (
    "no nos nr núm num pp pág pag str стр vol art abs fig abb рис ch chap kap cap sec tel тел ca ok op bd "
    "jan feb apr aug sep sept oct okt nov dec dez rs"
)
_DOUBTFUL = ("St", "Jr", "Inc", "Ltd", "Co", "Corp", "Bros", "Str", "Ave", "UU")
# Words that begin sentences, and are not names or nouns.
_OPENERS = {
    "en": "A An The I You He She It We They This That These Those There Here My Your His Her Its Our Their "
    "And But So Or If When While What Why How Who Where Then Now Yes No Well In On At For As After However",
    "de": "Der Die Das Den Dem Ein Eine Einen Ich Du Er Sie Es Wir Ihr Man Mein Meine Sein Seine Ihre Dies "
    "Diese Dieser Dieses Und Aber Oder Doch Denn Dann Da Dort Hier Danach Damit Dabei Deshalb Also Auch So "
    "Wenn Als Weil Was Wer Wie Wo Warum In Im Am An Auf Bei Mit Nach Von Vor Für Zu Zum Seit Jetzt Heute "
    "Nun Ja Nein Nicht Alle Bitte Ist Hat",
    "bs hr sr": "Ja Ti On Ona Mi Vi Oni To Ovo Taj A I Ali U Na Za Kad Kada Ako Što Šta Kako Onda Sada Svi "
    "Ја Он Она Ми Они То Ово А И Али У На За Када Ако Шта Како Онда",
    "cs sk": "Já Ja On Ona My Vy Oni To Ten Ta A Ale V Na Po Když Keď Co Čo Jak Ako Pak Potom Je",
    "da nn no": "Jeg Eg Du Han Hun Ho Vi De Dei Den Det Der Dette En Et Og Men Så I På Når Hvis Hvad Hva",
    "es": "El La Los Las Un Una Yo Él Ella Es Este Esta Esto Eso Y Pero En Por Para Cuando Si No Se",
    "et": "Ma Mina Sa Ta Tema Me Meie Nad See Ja Aga Kui Mis Siis",
    "eu": "Ni Gu Hau Hori Eta Baina Ez Gero",
    "fi": "Minä Sinä Hän Me Te He Se Ne Tämä Ja Mutta Kun Jos Mitä Sitten Nyt Ei",
    "fo is": "Ég Eg Hann Hún Hon Við Vit Það Tað Þetta Og En Men Í Á",
    "fr": "Un Une Je Tu Il Elle On Nous Vous Ils Elles Ce Cette C Et Mais Alors En Dans Pour Quand Si",
    "hu": "A Az Egy Én Ő Mi Ez És De Ha Akkor Nem Most",
    "it": "Il Un Una Io Lui Lei Noi Questo Questa E È Ma Poi In Per Quando Se Non",
    "lb": "De Den Déi Dat Ech Hien Si Et Mir An Mee Wann",
    "lv": "Es Tu Viņš Viņa Mēs Tas Tā Un Bet Ja Kad",
    "nl": "Het Een Ik Je Hij Zij Ze We Wij Dit Dat Er En Maar Dan In Als",
    "pl": "Ja On Ona My Oni To Ten Ta A I Ale W Na Po Gdy Co Jak Potem Nie",
    "pt": "O A Os As Um Uma Eu Ele Ela Nós Este Esta Isso E Mas Em Para Quando Se Não",
    "ru uk": "Я Он Она Він Вона Мы Ми Вы Ви Они Вони Это Це И І А Но Але В У На Когда Коли Если Что Що",
    "sl": "Jaz On Ona Mi To Ta In A Ampak V Na Ko Če Kaj Potem",
    "tr": "Ben Sen O Biz Siz Onlar Bu Şu Bir Ve Ama Sonra Şimdi Çünkü Ne",
}
_ORDINALS_HAVE_DOTS = "bs cs da de et eu fi fo hr hu is lb lv nn no pl sk sl sr tr"
_ORDINAL = r"(?:\d{1,2}\.?[-–/.])?\d{1,3}|[IVX]{2,6}"
_ONE_LETTER_WORDS = "aeèéioyàяє"


def ends_sentence(before: str, after: str, language: str | None = None) -> bool:
    """Return whether a sentence ends between two texts, each of a word or more.

    `after` is empty if it is not known yet. `language` is Whisper's code. With none, a number's dot
    may be an ordinal's, as in German.
    """
    last = before[-_CONTEXT:].rstrip(CLOSERS + " \u00a0\u202f")[-1:]
    if not last or last not in STOPS + ";\u037e" * (language == "el"):  # Greek's question mark
        return False
    return not (_begins_small(after) or is_abbreviation(before, after, language))


def is_abbreviation(before: str, after: str, language: str | None = None) -> bool:
    """Return whether `before` ends in the dot of an abbreviation, initial or ordinal within a sentence."""
    before = before[-_CONTEXT:].rstrip()
    if not (before.endswith(".") and (found := re.search(r"([^\s(\[\"“„«‘¿¡]*[^\s.])\.$", before))):
        return False
    word, following = found[1], after[:_CONTEXT].lstrip()
    leading, openers = _word_lists(language)
    if word in leading or (following[:1].isdecimal() and word.lower() in _BEFORE_NUMBERS.split()):
        return True
    if re.fullmatch(_ORDINAL, word):
        doubtful = (language or "de") in _ORDINALS_HAVE_DOTS.split()
    else:
        parts = word.replace(".-", ".").split(".")
        dotted = len(parts) > 1 and all(part.isalpha() and len(part) <= 2 for part in parts)
        spaced = before[: found.start()].endswith(". ") or following[1:2] == "."  # as "u. a."
        doubtful = dotted or word in _DOUBTFUL or _is_initial(word, spaced, language)
    opener = re.match(r"[\"“„«»‘(]*(\w+)(?![\w.-])", following)
    return doubtful and not (opener and opener[1] in openers) and not following.startswith(("¿", "¡"))


def split_sentences(text: str, language: str | None = None) -> list[str]:
    """Return the sentences of a text, without the spaces between them."""
    places = re.finditer(rf"\s+(?![\s{STOPS}»])|(?<=[。？！])(?=\w)", text)
    cuts = [
        at
        for at in (place.end() for place in places)
        if ends_sentence(text[max(0, at - _CONTEXT) : at].rstrip(), text[at : at + _CONTEXT], language)
    ]
    parts = (text[start:end].strip() for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True))
    return [part for part in parts if part]


def _begins_small(text: str) -> bool:
    word = "".join(text[:_CONTEXT].split()[:1])
    # Names such as iPhone may begin a sentence. Georgian's letters count as small, and have no capitals.
    return word.islower() and word[0].title() != word[0]


def _is_initial(word: str, among_others: bool, language: str | None) -> bool:
    if len(word) != 1 or not word.isalpha():
        return False
    if word in _ONE_LETTER_WORDS or (word == "I" and language in ("en", None)):
        return among_others
    return word.isupper() or word.islower() or "\u0600" <= word <= "\u06ff"  # Arabic has no capitals


@cache
def _word_lists(language: str | None) -> tuple[frozenset[str], frozenset[str]]:
    """Return the language's leading abbreviations, and the words that open its sentences."""
    codes = {language or "de", "en"}  # a translation is English, whatever language was spoken
    leading = " ".join([_SHARED, *(_LEADING.get(code, "") for code in codes)]).split()
    openers = " ".join(words for names, words in _OPENERS.items() if codes.intersection(names.split()))
    return frozenset([*leading, *(word[0].upper() + word[1:] for word in leading)]), frozenset(
        openers.split()
    )
