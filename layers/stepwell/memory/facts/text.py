"""Normalizes and checks the text of a fact, which is one short line."""

import hashlib
import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

from stepwell.memory.search.terms import terms_of
from stepwell.text import clean

MAX_CHARACTERS = 2000
# A fact may add these words to its source's, as when "I'm Bo" becomes "My name is Bo".
_FRAMING = frozenset(terms_of("name named called user also"))


def one_line(text: str) -> str:
    return " ".join(clean(text).split())


def _stated(text: str) -> str:
    if not (line := one_line(text)):
        raise ValueError("must not be blank")
    return line


FactText = Annotated[str, Field(max_length=MAX_CHARACTERS), AfterValidator(_stated)]


def digest(text: str) -> bytes:
    """Hash a fact's text, ignoring case, spacing and final punctuation."""
    plain = one_line(unicodedata.normalize("NFKC", text).casefold())
    return hashlib.sha256(re.sub(r"[.!。 ]+$", "", plain).encode()).digest()


def is_drawn_from(text: str, source: str) -> bool:
    """Return whether every term of `text` is in `source`.

    A fact that a model invented, or copied from its examples, has terms that the source lacks.
    """
    terms = set(terms_of(text)) - _FRAMING
    return bool(terms) and terms <= set(terms_of(source))
