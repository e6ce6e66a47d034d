"""Works out what Word computes as it draws: inherited formatting, and the numbers of lists."""

import re
from collections import defaultdict
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from stepwell.memory.documents import notation
from stepwell.memory.documents.drawings import in_font
from stepwell.memory.documents.ooxml import is_on, is_true, value

_HEADING = re.compile(r"heading ([1-9])", re.IGNORECASE)
_ALPHABETS = {
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "russianUpper": "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ",
    "chicago": "*†‡§",
}


def first(sources: Iterable[Element], path: str) -> Element | None:
    """Return a setting from the first of the elements that has it."""
    return next((found for source in sources for found in source.iterfind(path)), None)


class Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {style.get("styleId", ""): style for style in root.iter("style")}
        defaults = (it for it in self._styles.values() if is_true(it, "default"))
        self.default = next(
            (it.get("styleId", "") for it in defaults if it.get("type") == "paragraph"), ""
        )
        self._chains: dict[str, list[Element]] = {}

    def chain(self, name: str) -> list[Element]:
        """Return a style and the styles that it is based on, nearest first."""
        if name not in self._chains:
            found: dict[str, Element] = {}
            current = name
            while current in self._styles and current not in found:
                found[current] = self._styles[current]
                current = value(found[current], "basedOn")
            self._chains[name] = list(found.values())
        return self._chains[name]


def heading_level(sources: list[Element]) -> int:
    """Return the level of a paragraph, given it and its styles, or 0 if it is body text."""
    for source in sources:
        if outline := value(source, "pPr/outlineLvl"):
            return (int(outline) + 1) % 10  # Level 9 means body text.
        if heading := _HEADING.fullmatch(value(source, "name")):
            return int(heading[1])
    return 0


class Numbering:
    """Counts the items of a document's lists. Call `label` for each paragraph, in order."""

    def __init__(self, root: Element, styles: Styles) -> None:
        self._lists = {it.get("numId", ""): it for it in root.iter("num")}
        self._definitions = {it.get("abstractNumId", ""): it for it in root.iter("abstractNum")}
        self._styles = styles
        # Lists with one definition continue each other's numbers, unless they override the start.
        self._counts: dict[Element, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str, int]] = set()

    def label(self, sources: list[Element]) -> str:
        """Return the indent and the number or bullet of a paragraph, given it and its styles."""
        name = value(first(sources, "pPr/numPr/numId"), ".")
        definition = self._definition(name)
        if definition is None:
            return ""
        overrides = self._lists[name].findall("lvlOverride")
        found = [*definition.findall("lvl"), *self._lists[name].findall("lvlOverride/lvl")]
        levels = {int(level.get("ilvl", 0)): level for level in found}
        depth = _depth(sources, levels)
        if depth not in levels:
            return ""
        starts = {index: int(value(level, "start", "0")) for index, level in levels.items()}
        counts = self._counts[definition]
        for override in overrides:
            if start := value(override, "startOverride"):
                index = int(override.get("ilvl", 0))
                starts[index] = int(start)
                if index == depth and (name, depth) not in self._begun:
                    counts.pop(depth, None)
        self._begun.add((name, depth))
        for index, level in levels.items():
            if index < depth:
                counts.setdefault(index, starts[index])
            elif index == depth:
                counts[index] = counts.get(index, starts[index] - 1) + 1
            elif depth < int(value(level, "lvlRestart", str(index))):
                counts.pop(index, None)
        text = _label_text(levels, depth, starts | counts)
        return f"{'  ' * min(depth, 8)}{text} " if text else ""

    def _definition(self, name: str) -> Element | None:
        definition = self._definitions.get(value(self._lists.get(name), "abstractNumId"))
        if style := value(definition, "numStyleLink"):
            name = value(first(self._styles.chain(style), "pPr/numPr/numId"), ".")
            return self._definitions.get(value(self._lists.get(name), "abstractNumId"))
        return definition


def _depth(sources: list[Element], levels: dict[int, Element]) -> int:
    """A paragraph states its level, or else a level names the paragraph's style."""
    by_style = {value(level, "pStyle"): index for index, level in levels.items()}
    for source in sources:
        if source.get("styleId") in by_style:
            return by_style[source.attrib["styleId"]]
        if stated := value(source, "pPr/numPr/ilvl"):
            return int(stated)
    return 0


def _label_text(levels: dict[int, Element], depth: int, counts: dict[int, int]) -> str:
    level = levels[depth]
    pattern = value(level, "lvlText")
    if value(level, ".//numFmt") == "bullet":
        font = level.find("rPr/rFonts")
        bullet = in_font(pattern, "" if font is None else font.get("ascii", ""))
        return bullet if bullet in ("☐", "☑", "☒", "✓", "✗") else "-"

    def number(placeholder: re.Match[str]) -> str:
        index = int(placeholder[1]) - 1
        form = value(levels.get(index), ".//numFmt")
        is_decimal = is_on(level, "isLgl") and form != "decimalZero"
        return numeral(counts.get(index, 1), "decimal" if is_decimal else form)

    return "" if is_on(level, "rPr/vanish") else re.sub(r"%([1-9])", number, pattern)


def numeral(number: int, form: str) -> str:
    """Write a number in one of Word's formats. Any other format gives the same value in digits."""
    match form:
        case "none" | "bullet":
            return ""
        case "lowerLetter":
            return notation.letters(number)
        case "upperLetter":
            return notation.letters(number).upper()
        case "lowerRoman":
            return notation.roman(number)
        case "upperRoman":
            return notation.roman(number).upper()
        case "decimalZero":
            return f"{number:02}"
        case "ordinal":
            last = 0 if number % 100 in (11, 12, 13) else number % 10
            return str(number) + {1: "st", 2: "nd", 3: "rd"}.get(last, "th")
    return notation.letters(number, _ALPHABETS[form]) if form in _ALPHABETS else str(number)
