"""Final answers: finding one in a worked solution, and telling whether two are the same.

What is normalised here is only compared. A user gets the model's own words.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction

from stepwell.engine.task import Answer

_MARK = re.compile(
    r"^[ \t]*(?:A:|####(?=[ \t]*[-$\d][^ \n]*[ \t]*$))"
    r"|\banswer(?:[ \t]+is\b[ \t]*:?|[ \t]*:)|\\boxed(?=\{)",
    re.IGNORECASE | re.MULTILINE,
)
_BOXED = re.compile(r"\{((?:[^{}]|\{[^{}]*\})*)\}")
_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_DECORATION = re.compile(r"\\text\b|\\[()\[\]]|\\(?=[$%])|[$€£¥`]|(?<!\d)\*\*|\*\*(?!\d)")
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+/0*[1-9]\d*|(?:\d{1,3}(?:,\d{3})+|\d*)\.?\d*(?<=\d))")
_QUALIFIER = re.compile(r"\b(?:yes|no|not|than|least|most|[ap]\.?m|bce?)\b|n't|[<>√π^]|\\|sqrt")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SENTENCE = 200  # Characters. Anything longer is more than a quantity.


def extract(text: str) -> str | None:
    """The answer that is marked last, or else the number or the single line that ends the text."""
    text = _DECORATION.sub("", text).strip()
    if marks := list(_MARK.finditer(text)):
        rest = text[marks[-1].end() :].strip()
        boxed = _BOXED.match(rest) if marks[-1][0] == "\\boxed" else None
        return normalise(boxed[1] if boxed else rest.partition("\n")[0]) or None
    earlier, _, last = text.rpartition("\n")
    return (_quantity(last.casefold()) if earlier else normalise(last)) or None


def normalise(answer: str) -> str:
    """The same for "$1,000.00" and "1000 dollars", and for "Paris." and "paris"."""
    plain = _FRACTION.sub(r"\1/\2", _DECORATION.sub("", answer)).replace("\N{MINUS SIGN}", "-")
    plain = " ".join(plain.casefold().split()).rstrip(".!").strip("\"' ")
    return _quantity(plain) or plain


def key(answer: Answer) -> str:
    """Equal for answers that say the same."""
    if isinstance(answer.output, str):
        return extract(answer.output) or normalise(answer.output)
    return json.dumps(json.loads(answer.text, parse_float=_whole), sort_keys=True)


def tally(answers: Iterable[Answer]) -> Counter[str]:
    return Counter(map(key, answers))


def majority(answers: Sequence[Answer]) -> Answer:
    """The first of those that give the most common answer. There must be at least one."""
    votes = tally(answers)
    return max(answers, key=lambda answer: votes[key(answer)])


def is_decided(answers: Iterable[Answer], to_come: int) -> bool:
    """Whether the leader wins even if every vote to come goes to the runner-up."""
    first, second, *_ = [*sorted(tally(answers).values(), reverse=True), 0, 0]
    return first > second + to_come


def _quantity(sentence: str) -> str | None:
    """Its one number, without the unit, unless the words around it change what it says."""
    if len(sentence) > _SENTENCE or _QUALIFIER.search(sentence):
        return None
    result = sentence.rpartition("=")[2] if sentence.count("=") == 1 else sentence
    number = _NUMBER.search(result)
    if not number or re.search(r"\d", result[: number.start()] + result[number.end() :]):
        return None
    unit = re.match(r" ?([a-z]*)", result[number.end() :])
    value = Fraction(number[0].replace(",", "")) * _SCALES.get(unit[1] if unit else "", 1)
    return str(value if value.denominator == 1 else float(value))


def _whole(literal: str) -> float:
    return int(number) if (number := float(literal)).is_integer() else number
