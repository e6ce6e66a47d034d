"""Extracts the search terms of a passage or a query: words, and codes such as `INV-2041`.

Passages' terms are stored, so a change here must not alter the terms that any text produces.
"""

import re
import unicodedata

from stepwell.memory.search import words

# A word weighs 1. A code weighs more, since an order number means that exact order.
CODE_EMPHASIS = 3.0
_QUERY_TERMS = 48
_LONGEST = 64

_UNACCENTED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\N{LATIN SMALL LETTER DOTLESS I}": "i", "æ": "ae", "œ": "oe"}
    | {"Ø": "O", "Ł": "L", "Đ": "D", "Æ": "Ae", "Œ": "Oe", "\N{SOFT HYPHEN}": ""}
)
_COMPOUND = re.compile(r"[a-z0-9]+(?:[-\u2010-\u2015\u2212_./#][a-z0-9]+)*")
_SPACED = re.compile(r"\b([A-Z]{1,4}) (?=\d{3})")  # As in `INV 2041`.
_PIECE = re.compile(r"[a-z]+|[0-9]+")
_CODE = re.compile(r"(?=.*\d).{4}")
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")  # A single ideograph is often a word.
_NAME = re.compile(r"\b(?:Will|US|IT)\b")  # In lower case, these are stop words.


def terms_of(text: str) -> list[str]:
    """Return the text's distinct terms. Their order has no meaning."""
    plain = unicodedata.normalize("NFKC", text).translate(_UNACCENTED)
    names = map(str.lower, _NAME.findall(plain))
    found = [*words.terms(plain), *_codes(plain), *names, *_IDEOGRAPH.findall(plain)]
    return list(dict.fromkeys(term[:_LONGEST] for term in found))


def emphases(query: str) -> dict[str, float]:
    """Return a query's terms and weights. If there are too many, keep codes, then long words."""
    weights = {term: CODE_EMPHASIS if _CODE.match(term) else 1.0 for term in terms_of(query)}
    kept = sorted(weights, key=lambda term: (-weights[term], -len(term)))[:_QUERY_TERMS]
    return {term: weights[term] for term in kept}


def _codes(text: str) -> list[str]:
    """`A-1001`, `A 1001` and `a1001` all give `a1001` and `1001`."""
    codes = []
    for compound in _COMPOUND.findall(_SPACED.sub(r"\1-", text).lower()):
        pieces = _PIECE.findall(compound)
        if any(map(str.isdigit, pieces)):
            codes += ["".join(pieces), *(piece for piece in pieces if len(piece) > 2)]
    return codes
