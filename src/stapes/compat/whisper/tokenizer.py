"""The tables of languages."""

from stapes import languages

LANGUAGES = {code: name.lower() for code, name in languages.LANGUAGES.items()}
TO_LANGUAGE_CODE = {name: code for name, code in languages._CODES.items() if name != code}
