"""Reads what is laid over a PDF's page: the values of its form, typed text and comments."""

from collections.abc import Callable, Iterator
from typing import Any

from stepwell.memory.documents import notation

Box = tuple[float, float, float, float]  # Left, bottom, right and top.

_HIDDEN = 0b100010  # The annotation flags Hidden and NoView.
_PASSWORD, _PUSH_BUTTON = 1 << 13, 1 << 16  # Field flags.
_MAX_PARENTS = 50


def placed(page: Any) -> Iterator[tuple[str, Box]]:
    """Yield the text that is seen at a place on the page, with that place."""
    for annotation in _visible(page):
        kind = _entry(annotation, "/Subtype")
        if kind == "/Widget":
            text = _field(annotation)
        else:
            text = _text(_entry(annotation, "/Contents")) if kind == "/FreeText" else ""
        if text:
            corners = _entry(annotation, "/Rect")
            yield text, _box(corners) if corners else (0, 0, 0, 0)


def remarks(page: Any, text_in: Callable[[Box], str]) -> Iterator[str]:
    """Yield the comments, stamps and struck-out passages of a page."""
    for annotation in _visible(page):
        kind = _entry(annotation, "/Subtype")
        contents = _text(_entry(annotation, "/Contents"))
        if kind == "/StrikeOut":
            corners = _entry(annotation, "/QuadPoints") or _entry(annotation, "/Rect") or []
            boxes = (_box(corners[start : start + 8]) for start in range(0, len(corners), 8))
            yield notation.aside("Struck out", " ".join(text_in(box).strip() for box in boxes))
        if kind == "/Stamp":
            yield notation.aside("Stamp", contents or _text(_entry(annotation, "/Name")))
        elif kind not in ("/Widget", "/FreeText", "/Link", "/Popup"):
            yield notation.comment(_text(_entry(annotation, "/T")), contents)


def _visible(page: Any) -> Iterator[Any]:
    for reference in _entry(page, "/Annots") or []:
        annotation = reference.get_object()
        if isinstance(annotation, dict) and not int(_entry(annotation, "/F") or 0) & _HIDDEN:
            yield annotation


def _field(widget: Any) -> str:
    kind, value = _inherited(widget, "/FT"), _inherited(widget, "/V")
    flags = int(_inherited(widget, "/Ff") or 0)
    if flags & (_PUSH_BUTTON if kind == "/Btn" else _PASSWORD):
        return ""
    if kind == "/Btn":
        # Radio buttons share one value, and each has an appearance for its own choice alone.
        state = _entry(widget, "/AS") or value or "/Off"
        looks = _entry(_entry(widget, "/AP"), "/N")
        is_own = "/AS" in widget or not looks or hasattr(looks, "get_data") or state in looks
        return notation.checkbox(state != "/Off" and is_own)
    if kind == "/Sig":
        text = f"signed by {_text(_entry(value, '/Name'))}".removesuffix(" by ") if value else ""
    else:
        # A list stores a code for its choice, and pairs each code with the text that is shown.
        options = [option.get_object() for option in _inherited(widget, "/Opt") or []]
        shown = {_text(it[0]): _text(it[-1]) for it in options if it and isinstance(it, list)}
        chosen = map(_text, value if isinstance(value, list) else [value])
        text = ", ".join(shown.get(code, code) for code in chosen)
    name = _text(_inherited(widget, "/TU") or _inherited(widget, "/T"))
    return notation.aside(name or "Field", text)


def _inherited(field: Any, key: str) -> Any:
    for _ in range(_MAX_PARENTS):
        if field is None or _entry(field, key) is not None:
            break
        field = _entry(field, "/Parent")
    return _entry(field, key)


def _entry(dictionary: Any, key: str) -> Any:
    from pypdf.generic import NullObject

    if not isinstance(dictionary, dict) or key not in dictionary:
        return None
    found = dictionary[key]  # Unlike `get`, this follows a reference.
    return None if isinstance(found, NullObject) else found


def _text(value: Any) -> str:
    from pypdf.generic import NameObject, StreamObject, create_string_object

    if value is None:
        return ""
    value = value.get_object()
    if isinstance(value, StreamObject):
        value = create_string_object(value.get_data())
    if isinstance(value, NameObject):
        return value.removeprefix("/")
    data = getattr(value, "original_bytes", b"")
    if data.startswith(b"\xef\xbb\xbf") or isinstance(value, bytes):  # PDF 2.0 allows UTF-8.
        value = data.decode("utf-8-sig", "replace")
    return " ".join(str(value).split())


def _box(coordinates: Any) -> Box:
    numbers = [float(number.get_object()) for number in coordinates]
    xs, ys = numbers[::2], numbers[1::2]
    return min(xs), min(ys), max(xs), max(ys)
