"""Splits text into stemmed words for keyword search. Passages and queries are split alike."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_CAMEL = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0eff])+")  # \w lacks Indic vowel signs.
# Thai, Lao, Japanese and Chinese put no spaces between words, and Korean none before endings.
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+)")
_STEMMERS = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi"}
_FILLER = """
    a about am an and any are as at be been but by can could did do does for from had has have how
    i if in into is it its just m me my of on or our please s should so some t than that the their
    them then there these they this those to us was we were what when where which who why will with
    would you your
"""
_IGNORED = frozenset(_FILLER.split())


def spaced(name: str) -> str:
    """Split a name into words: `crm/getHTTPStatus_v2` becomes `crm get HTTP Status v2`."""
    return " ".join(_WORD.findall(_CAMEL.sub(" ", name)))


def terms(text: str) -> list[str]:
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return [term for word in _WORD.findall(plain) for term in _terms_of(word)]


@lru_cache(maxsize=50_000)
def _terms_of(word: str) -> tuple[str, ...]:
    if len(pieces := _UNSPACED.split(word)) > 1:
        pairs = (pair for piece in pieces[1::2] for pair in _pairs(piece))
        return (*pairs, *(term for piece in pieces[::2] if piece for term in _terms_of(piece)))
    # The whole word is kept too, so that `github` finds `GitHub`.
    parts = dict.fromkeys([*_CAMEL.split(word), word])
    return tuple(_stem(part) for part in map(str.casefold, parts) if part not in _IGNORED)


def _pairs(text: str) -> list[str]:
    return [text[start : start + 2] for start in range(max(1, len(text) - 1))]


def _stem(word: str) -> str:
    script = unicodedata.name(word[0], "").partition(" ")[0]
    return str(_stemmer(_STEMMERS.get(script, "english")).stemWord(word))


@cache
def _stemmer(language: str) -> Any:
    from Stemmer import Stemmer

    return Stemmer(language, 0)
