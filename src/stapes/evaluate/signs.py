"""Signs that are said as words, so that "50%" and "fünfzig Prozent" are the same speech."""

import re

# Scripts without spaces, and Korean with its particles, have no boundary after a name.
_NAMES = {
    "%": r"\b(?:p(?:ro|er|our|or|oo)[ -]?(?:[cszš]i?e|sên)nt\w*|persen|peratus|posto|odstot\w+"
    r"|százalék\w*|la sută|процент\w*|відсот\w+|пайыз|одсто|посто|τοις εκατό"
    r"|phần trăm|faiz|foiz|yüzde|asilimia"
    r"|بال?م[ا]?ئة|في الم[ا]?ئة|درصد|فیصد|אחוז\w*)\b|प्रतिशत|टक्के|শতাংশ|เปอร์เซ็นต์|パーセント|퍼센트|百分之",
    "€": r"\b(?:eur[oó]\w{0,3}|eur[aąių]|avro|[еє]вро|ευρώ|يورو|یورو|אירו)\b|यूरो|ยูโร|ユーロ|유로|欧元|歐元",
    "$": r"\b(?:d[oó]ll?[aá]r\w*|долл?ар\w*|δολάρι\w+|đô la|دولار\w*|دلار|דולר\w*)\b"
    r"|डॉलर|ดอลลาร์|ドル|달러|美元",
    "£": r"\b(?:pfund|livres?|libras?|sterlin[ae]?|pond|pund|funt\w*|фунт\w*)\b|ポンド|파운드|英镑|英鎊",
}
_BEFORE_THE_NUMBER = ("百分之", "yüzde", "asilimia")
_AMOUNT = r"\d(?:[\d.,'’]|\s(?=\d{3}))*(?<=\d)"
_REACH = 200  # characters, around a sign's own place, in which its name is looked for


def signs_as_in(reference: str, text: str) -> str:
    """Write each sign in the text as the word that the reference has near that place, and the reverse."""
    reference = reference.replace("％", "%")
    text = text.replace("％", "%")
    for sign in _NAMES:
        if sign in text or sign in reference:
            text = _match(sign, reference, text)
    return text


def _match(sign: str, reference: str, text: str) -> str:
    mark = re.escape(sign)
    written = rf"(?<!\d)(?P<after>{_AMOUNT})\s?{mark}|{mark}\s?(?P<before>{_AMOUNT})"
    pattern = re.compile(f"{written}|(?P<name>{_NAMES[sign]})", re.IGNORECASE)
    taken: set[int] = set()

    def rewrite(found: re.Match[str]) -> str:
        place, reach = len(reference) * found.start() // len(text), _REACH + len(reference) // 20
        near = pattern.finditer(reference, max(0, place - reach), place + reach)
        free = (one for one in near if one.end() not in taken)
        if (theirs := min(free, key=lambda one: abs(one.start() - place), default=None)) is None:
            return found[0]
        taken.add(theirs.end())
        name, amount = theirs["name"], found["after"] or found["before"]
        if name and amount:
            return f"{name} {amount}" if name.lower() in _BEFORE_THE_NUMBER else f"{amount} {name}"
        return found[0] if name or amount else sign

    return pattern.sub(rewrite, text)
