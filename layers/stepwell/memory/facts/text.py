"""A fact's text: one short line, in words that its source used."""

import hashlib
import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

from stepwell.memory.search.terms import terms_of
from stepwell.text import clean

MAX_CHARACTERS = 2000
_FRAMING = frozenset(terms_of("name named called user also"))  # "I'm Bo" is "My name is Bo".


def one_line(text: str) -> str:
    return " ".join(clean(text).split())


def _stated(text: str) -> str:
    if not (line := one_line(text)):
        raise ValueError("must not be blank")
    return line


FactText = Annotated[str, Field(max_length=MAX_CHARACTERS), AfterValidator(_stated)]


def digest(text: str) -> bytes:
    """Alike for texts that differ only in case, spacing or a full stop."""
    plain = one_line(unicodedata.normalize("NFKC", text).casefold())
    return hashlib.sha256(re.sub(r"[.!。 ]+$", "", plain).encode()).digest()


def is_drawn_from(text: str, source: str) -> bool:
    """A model that invents a fact, or copies one from its examples, brings words of its own."""
    terms = set(terms_of(text)) - _FRAMING
    return bool(terms) and terms <= set(terms_of(source))
