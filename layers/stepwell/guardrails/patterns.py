"""Finds secrets and personal data by their shape, and redacts them.

Each pattern takes linear time. Either its length is bounded, or it can start only where a run of
its own characters starts and never backtracks.
"""

import re
from collections.abc import Callable, Collection
from ipaddress import ip_address

from stepwell.redaction import MARK, redact

_KEYS = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        (?:AKIA|ASIA)[A-Z0-9]{16}\b
        | (?:sk-|[sr]k_live_|[sr]k_test_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-
            |AIza|hf_|npm_|pypi-)(?=[\w-]{0,80}[0-9A-Z])[\w-]{20,}+
        | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
    )
    | -----BEGIN[A-Z ]{0,30}PRIVATE\ KEY(?:\ BLOCK)?-----(?s:.*?)(?:-----END[A-Z ]{0,40}-----|\Z)
    """,
    re.VERBOSE | re.ASCII,
)
_LABELLED = re.compile(
    r"""(
        \b(?:bearer|authorization:\ basic)\ (?=[\w.~+/=-]{16})
        | (?:password|passwd|secret|token|(?:api|access|secret)[_-]?key)["']?\ ?[:=]\ ?["']?
        | ://[^\s/:@]{0,64}:(?=[^\s/@]{1,128}@)
    )(?!\[secret\])((?<=:)[^\s/@]{1,128}(?=@)|[^\s"',;&]{8,}+)""",
    re.VERBOSE | re.IGNORECASE,
)
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]++@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?:[ \xa0]?[A-Z0-9]){11,30}\b", re.IGNORECASE | re.ASCII)
_CARD = re.compile(r"(?<![0-9A-Za-z])(?<!\d\.)[2-6](?:[ \xa0-]?\d){12,18}(?![0-9A-Za-z])")
_SSN = re.compile(r"(?<![\d-])(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}(?!-?\d)")
_IP = re.compile(
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)"
    r"|(?<![\w:])[0-9a-fA-F]{4}(?::[0-9a-fA-F]{0,4}){2,7}(?<!:)(?!\w)"
)
_PHONE = re.compile(
    r"""(?<![0-9A-Za-z+])(?<!\d[.-])(?:
        \+[1-9](?:[ \xa0().-]{0,2}\d){7,14}
        | (?:1[ .-])?(?:\(\d{3}\)\ ?|\d{3}[ .-])\d{3}[ .-]\d{4}
        | 0[1-9]\d{0,3}[ /](?:\ ?\d){6,8}
    )(?!\d)""",
    re.VERBOSE,
)


def without_secrets(text: str) -> str:
    return _LABELLED.sub(rf"\1{MARK}", _KEYS.sub(MARK, redact(text)))


def without_personal_data(text: str, kinds: Collection[str]) -> str:
    for kind, (pattern, is_real) in _PERSONAL.items():
        if kind in kinds:
            text = _redact(text, pattern, is_real, f"[{kind}]")
    return text


def _redact(text: str, pattern: re.Pattern[str], is_real: "_Test | None", mark: str) -> str:
    parts, done, at = [], 0, 0
    while match := pattern.search(text, at):
        if length := _real_length(match[0], is_real):
            parts += [text[done : match.start()], mark]
            done = at = match.start() + length
        else:
            at = match.start() + 1  # A valid match may begin inside the invalid one.
    return "".join([*parts, text[done:]])


def _real_length(found: str, is_real: "_Test | None") -> int:
    """Return the length of the longest valid start of a match, or 0 if there is none.

    A match may run on into the text that follows, such as a card's expiry date.
    """
    if not is_real:
        return len(found)
    ends = [len(found), *(gap.start() for gap in re.finditer(r"[ \xa0-]", found))]
    return max((end for end in ends if end > 6 and is_real(found[:end])), default=0)


def _is_card(text: str) -> bool:
    """Return whether the digits pass the Luhn check."""
    digits = [int(it) for it in reversed(text) if it.isdecimal()]
    doubled = (2 * it - 9 * (it > 4) for it in digits[1::2])
    return len(digits) >= 13 and (sum(digits[::2]) + sum(doubled)) % 10 == 0


def _is_iban(text: str) -> bool:
    compact = "".join(text.split())
    turned = compact[4:] + compact[:4]
    return len(compact) >= 15 and int("".join(str(int(it, 36)) for it in turned)) % 97 == 1


def _is_ip(text: str) -> bool:
    try:
        return not ip_address(text).is_loopback
    except ValueError:
        return False


_Test = Callable[[str], bool]
# The order matters, since part of an IBAN can pass for a card, and part of a card for a phone.
_PERSONAL: dict[str, tuple[re.Pattern[str], _Test | None]] = {
    "email": (_EMAIL, None),
    "iban": (_IBAN, _is_iban),
    "card": (_CARD, _is_card),
    "ssn": (_SSN, None),
    "ip_address": (_IP, _is_ip),
    "phone": (_PHONE, None),
}
