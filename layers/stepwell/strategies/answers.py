"""Finds the final answer in a worked solution, compares answers, and counts votes among them.

Answers are normalised only to be compared. The user always gets the model's own words.

Example:
    answers = [Answer("The answer is $1,000."), Answer("999"), Answer("1000 dollars")]
    tally(answers)  # Counter({"1000": 2, "999": 1})
    majority(answers).text  # "The answer is $1,000."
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
_SENTENCE = 200  # Text with more characters than this is never reduced to a number.


def extract(text: str) -> str | None:
    """Return the normalised final answer in a worked solution, or None if there is none.

    The last marked answer wins, such as one after "Answer:" or "the answer is". Without a mark, a
    text of one line is its own answer, and a longer text gives the number on its last line.

    Example:
        extract("6 times 7 is 42, so the answer is 42.")  # "42"
    """
    text = _DECORATION.sub("", text).strip()
    if marks := list(_MARK.finditer(text)):
        rest = text[marks[-1].end() :].strip()
        boxed = _BOXED.match(rest) if marks[-1][0] == "\\boxed" else None
        return normalise(boxed[1] if boxed else rest.partition("\n")[0]) or None
    earlier, _, last = text.rpartition("\n")
    return (_quantity(last.casefold()) if earlier else normalise(last)) or None


def normalise(answer: str) -> str:
    """Reduce an answer to a form that ignores case, punctuation, units and number format.

    "$1,000.00" and "1000 dollars" both become "1000". "Paris." becomes "paris".
    """
    plain = _FRACTION.sub(r"\1/\2", _DECORATION.sub("", answer)).replace("\N{MINUS SIGN}", "-")
    plain = " ".join(plain.casefold().split()).rstrip(".!").strip("\"' ")
    return _quantity(plain) or plain


def key(answer: Answer) -> str:
    """Return a string that is equal for answers that say the same, whether text or JSON."""
    if isinstance(answer.output, str):
        return extract(answer.output) or normalise(answer.output)
    return json.dumps(json.loads(answer.text, parse_float=_whole), sort_keys=True)


def tally(answers: Iterable[Answer]) -> Counter[str]:
    """Count the votes for each distinct answer, by its `key`."""
    return Counter(map(key, answers))


def majority(answers: Sequence[Answer]) -> Answer:
    """Return the most common answer, or the earliest in a tie. `answers` must not be empty."""
    votes = tally(answers)
    return max(answers, key=lambda answer: votes[key(answer)])


def is_decided(answers: Iterable[Answer], to_come: int) -> bool:
    """Return whether the leader wins even if `to_come` more votes all go to the runner-up."""
    first, second, *_ = [*sorted(tally(answers).values(), reverse=True), 0, 0]
    return first > second + to_come


def _quantity(sentence: str) -> str | None:
    """Return a sentence's only number, without its unit.

    The result is None if there are several numbers, or a word such as "not" changes the meaning.
    """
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
