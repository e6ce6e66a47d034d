"""Reads what Word and PowerPoint share: charts, SmartArt, pictures and symbol fonts."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from xml.etree.ElementTree import Element

from stepwell.memory.documents import notation
from stepwell.memory.documents.notation import Cell
from stepwell.memory.documents.ooxml import Part, is_on

# These fonts draw other symbols at the codes of ordinary letters.
_SYMBOL = dict(
    zip(
        b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
        b'"$@\xa3\xa5\xab\xac\xad\xae\xaf\xb3\xb4\xb6\xb7\xb8\xb9\xba\xbb\xc6\xce\xd2\xd3\xd4'
        b"\xd6\xd7\xdb\xde\xe2\xe3\xe4\xe5\xf2",
        "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ∀∃≅≤∞↔←↑→↓≥\u00d7∂•÷≠≡≈∅∈®©™√⋅⇔⇒®©™∑∫",
        strict=True,
    )
)
_FONTS = {
    "symbol": _SYMBOL,
    "wingdings": dict(
        zip(b"(*JLlnoqx\xa7\xa8\xdf\xe0\xe8\xfb\xfc\xfd\xfe", "☎✉☺☹●■☐☐☒▪☐←→→✗✓☒☑", strict=True)
    ),
    "wingdings 2": dict(zip(b"OPQRST\xa3", "✗✓☒☑☒☒☐", strict=True)),
}
_PRIVATE_CODES = range(0xF000, 0xF100)  # Where Office often stores such a font's characters.
_WORDS = ("p", "br", "t", "v")  # The elements that hold or separate words.
_FORMAT_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|\\.')


def in_font(text: str, font: str) -> str:
    """Return the characters that a symbol font draws for this text."""
    symbols = _FONTS.get(font.lower())
    if symbols is None:
        return text
    codes = (ord(it) & 0xFF if ord(it) in _PRIVATE_CODES else ord(it) for it in text)
    return "".join(
        symbols.get(code) or (chr(code) if symbols is _SYMBOL or code == 32 else "\ufffd")
        for code in codes
    )


def picture(properties: Element | None) -> str:
    """Return a picture's alternative text, or else a note of it unless it is only decoration."""
    if properties is None:
        return notation.UNREAD_PICTURE
    if is_on(properties, ".//decorative"):
        return ""
    return notation.picture(properties.get("descr") or properties.get("title", ""))


def graphic(element: Element, part: Part) -> str:
    """Read the chart or SmartArt in a `graphicData`. An embedded object shows as a picture."""
    for child in element:
        if child.tag == "chart" and (chart := part.linked(child)):
            return _chart(chart.root)
        if child.tag == "relIds" and (diagram := part.linked(child, "r:dm")):
            return _diagram(diagram.root)
    return "" if element.find(".//oleObj") is None else notation.UNREAD_PICTURE


def words(element: Element | None) -> str:
    """Return the plain text of a drawing's paragraphs, on one line."""
    pieces = [] if element is None else element.iter()
    texts = (" " if it.tag in ("p", "br") else it.text for it in pieces if it.tag in _WORDS)
    return " ".join("".join(filter(None, texts)).split())


def _chart(space: Element) -> str:
    """Write a chart's titles, and the values that the file keeps for drawing it."""
    lines = [notation.aside("Chart", words(space.find("chart/title"))) or "[Chart]"]
    lines += [notation.aside("Axis", words(it)) for it in space.iterfind("chart/plotArea/*/title")]
    epoch = datetime.fromisoformat("1904-01-01" if is_on(space, "date1904") else "1899-12-30")
    # Series with the same categories share a table.
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = defaultdict(list)
    for series in space.iterfind("chart/plotArea/*/ser"):
        columns = tables[tuple(_points([*series.findall("cat"), *series.findall("xVal")], epoch))]
        values = _points([*series.findall("val"), *series.findall("yVal")], epoch)
        columns.append((words(series.find("tx")), dict(values)))
        if sizes := series.findall("bubbleSize"):
            columns.append(("size", dict(_points(sizes, epoch))))
    for data in space.iterfind("chartData/data"):  # Waterfalls, funnels and other newer charts.
        columns = tables[tuple(_points(data.findall("strDim"), epoch))]
        users = space.iterfind(".//series")
        names = [words(it.find("tx")) for it in users if _data_id(it) == data.get("id")]
        columns.append(("".join(names[:1]), dict(_points(data.findall("numDim"), epoch))))
    for categories, columns in tables.items():
        labels = dict(categories)
        rows = [[Cell(""), *(Cell(name) for name, _ in columns)]]
        for index in sorted({*labels, *(index for _, found in columns for index in found)}):
            cells = (Cell(found.get(index, "")) for _, found in columns)
            rows.append([Cell(labels.get(index, str(index + 1))), *cells])
        lines.append(notation.table(rows, header_rows=1) + "\n")
    return "\n".join(filter(None, lines)).strip()


def _data_id(series: Element) -> str | None:
    return next((it.get("val") for it in series.iterfind("dataId")), None)


def _points(sources: list[Element], epoch: datetime) -> Iterator[tuple[int, str]]:
    """Yield each point's index and text. A category with several levels begins with its groups."""
    for source in sources:
        code = source.findtext(".//formatCode", "")
        inner, *outer = [
            {
                int(point.get("idx", 0)): _formatted(words(point) or point.text or "", code, epoch)
                for point in level.iter("pt")
            }
            for level in source.findall(".//lvl") or [source]
        ]
        groups = [""] * len(outer)
        for index in sorted(inner):
            groups = [level.get(index, last) for level, last in zip(outer, groups, strict=True)]
            yield index, " / ".join(filter(None, [*reversed(groups), inner[index]]))


def _formatted(text: str, code: str, epoch: datetime) -> str:
    """A chart stores a date as a count of days, and a percentage as a fraction."""
    code = _FORMAT_LITERALS.sub("", code).lower()
    with suppress(ValueError, ArithmeticError):
        if "%" in code:
            return f"{Decimal(f'{float(text) * 100:.13g}'):f}%"
        if re.search("[dy]|mmm", code):
            moment = epoch + timedelta(seconds=round(float(text) * 86400))
            return moment.isoformat(" ").removesuffix(" 00:00:00")
        if "h" in code:
            return str(timedelta(seconds=round(float(text) * 86400)))
        if code and "." in text:
            return f"{float(text):.15g}"  # Office shows 15 digits, and may store 17.
    return text


def _diagram(model: Element) -> str:
    """Write SmartArt as the nested list that it was typed as."""
    texts = {it.get("modelId", ""): words(it.find("t")) for it in model.iterfind("ptLst/pt")}
    children = defaultdict(list)
    links = [it for it in model.iterfind("cxnLst/cxn") if it.get("type", "parOf") == "parOf"]
    for link in sorted(links, key=lambda it: int(it.get("srcOrd", 0))):
        children[link.get("srcId", "")].append(link.get("destId", ""))

    def lines(point: str, depth: int) -> Iterator[str]:
        if point in texts:
            text = texts.pop(point)
            if text:
                yield f"{'  ' * depth}- {text}"
            for child in children[point]:
                yield from lines(child, depth + bool(text))

    nested = {link.get("destId") for link in links}
    tops = [point for point in texts if point not in nested]
    return "\n".join(line for point in tops for line in lines(point, 0))
