"""Turns a workbook's numbers into the text that their cells show, such as `007` or `12.5%`.

Dates are the exception. A workbook may leave the order of day and month to the computer that opens
it, so they are written year first.
"""

import operator
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|e[-+]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_DIGITS = ("0", "#", "?")
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)

Tokens = tuple[str, ...]


def shown(value: object, number_format: str) -> str:
    match value:
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | float() if number_format == "General":
            return _general(_decimal(value))
        case int() | float():
            return _number(_decimal(value), _sections(number_format)).strip()
        case timedelta():
            return _duration(value, _date_codes(number_format))
        case datetime():
            return _moment(value, _date_codes(number_format))
        case time():
            return _clock(value, _date_codes(number_format))
        case date():
            return value.isoformat()
    return str(value)


@lru_cache(maxsize=1024)
def _sections(number_format: str) -> list[Tokens]:
    """Split a format into its sections, which are for positive, negative, zero and text values."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [tuple(it) for it in sections if "@" not in it][:3] or [("General",)]


def _decimal(value: float) -> Decimal:
    # A spreadsheet shows 15 significant digits, which hides the error in 0.1 + 0.2.
    return Decimal(value if isinstance(value, int) else f"{value:.15g}")


def _general(number: Decimal) -> str:
    return f"{number:f}" if abs(number.adjusted()) < 20 else str(number)


def _number(number: Decimal, sections: list[Tokens]) -> str:
    tokens, needs_sign = _section_for(number, sections)
    sign = "-" if needs_sign and number < 0 else ""
    has_digits = any(token in _DIGITS for token in tokens)
    is_fraction = "/" in tokens and "?" in tokens
    if is_fraction or any(token.lower() in ("e+", "e-") for token in tokens):
        return _general(number)
    if has_digits:
        return sign + _filled(abs(number), tokens)
    general = _general(abs(number))
    return sign + "".join(general if it.lower() == "general" else _literal(it) for it in tokens)


def _section_for(number: Decimal, sections: list[Tokens]) -> tuple[Tokens, bool]:
    """Return the section that formats this number, and whether it leaves out the minus sign."""
    conditions = [_CONDITION.search("".join(tokens)) for tokens in sections]
    if any(conditions):
        for tokens, condition in zip(sections, conditions, strict=True):
            if not condition or _COMPARISONS[condition[1]](number, Decimal(condition[2])):
                return tokens, not {"-", "\\-", "(", "\\("} & set(tokens[:3])
        return ("General",), True
    if number < 0 and len(sections) > 1:
        return sections[1], False
    return sections[2 if number == 0 and len(sections) > 2 else 0], True


def _filled(number: Decimal, tokens: Tokens) -> str:
    """Put a number's digits into a section's placeholders."""
    places = [place for place, token in enumerate(tokens) if token in _DIGITS]
    point = tokens.index(".") if "." in tokens else len(tokens)
    whole_places = [place for place in places if place < point]
    decimal_places = [place for place in places if place > point]
    # A comma between digits groups thousands. Each comma after the last digit divides by 1,000.
    is_grouped = bool(whole_places) and "," in tokens[whole_places[0] : whole_places[-1]]
    after = "".join(tokens[places[-1] + 1 :])
    scale = 2 * tokens.count("%") - 3 * (len(after) - len(after.lstrip(",")))
    step = Decimal(1).scaleb(-len(decimal_places))
    whole, _, decimals = f"{_ROUNDING.quantize(number.scaleb(scale), step):f}".partition(".")

    out = ["" if token in _DIGITS or token == "," else _literal(token) for token in tokens]
    whole = whole.lstrip("0").zfill(sum(tokens[place] == "0" for place in whole_places))
    if is_grouped:
        out[whole_places[0]] = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    elif whole_places:
        for place in reversed(whole_places[1:]):
            whole, out[place] = whole[:-1], whole[-1:]
        out[whole_places[0]] = whole
    else:
        out[point] = f"{whole}."
    decimals = decimals.rstrip("0").ljust(sum(tokens[it] == "0" for it in decimal_places), "0")
    for place, digit in zip(decimal_places, decimals, strict=False):
        out[place] = digit
    if decimal_places and not decimals:
        out[point] = out[point].removesuffix(".")
    return "".join(out)


def _literal(token: str) -> str:
    if token.startswith("[$"):  # A currency and its locale, such as [$€-407].
        return token[2:-1].partition("-")[0]
    if len(token) > 1 and token[0] in "[_*":  # A colour, a condition or padding.
        return ""
    return token[1:-1] if token.startswith('"') else token.removeprefix("\\")


@lru_cache(maxsize=1024)
def _date_codes(number_format: str) -> str:
    """Return the letters that say which parts of a date or time a format shows."""
    bare = re.sub(r'"[^"]*"|\\.|\[(?![hms]+\])[^\]]*\]|am/pm|a/p', "", number_format.lower())
    return re.sub(r"[^ymdhs]", "", bare.partition(";")[0])


def _moment(value: datetime, codes: str) -> str:
    has_clock = "h" in codes or "s" in codes
    if codes in ("ddd", "dddd", "mmm", "mmmm"):
        return value.strftime("%A" if "d" in codes else "%B")
    if has_clock and "d" not in codes and "y" not in codes:
        return _clock(value.time(), codes)
    day = value.date().isoformat()
    if "y" in codes and "d" not in codes:
        return day[: 7 if "m" in codes else 4]
    return f"{day} {_clock(value.time(), codes)}" if has_clock else day


def _clock(value: time, codes: str) -> str:
    if value.microsecond and "s" in codes:
        return value.isoformat("milliseconds")
    return value.isoformat("seconds" if "s" in codes else "minutes")


def _duration(value: timedelta, codes: str) -> str:
    minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
    text = f"{'-' if value < timedelta() else ''}{minutes // 60}:{minutes % 60:02}"
    return f"{text}:{seconds:02}" if "s" in codes else text
