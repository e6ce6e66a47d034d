"""Writes an Office equation on one line, as in `x=((-b±√(b²-4ac))/(2a))`."""

from xml.etree.ElementTree import Element

from stepwell.memory.documents import notation
from stepwell.memory.documents.ooxml import is_on, value


def equation(element: Element) -> str:
    def part(name: str) -> str:
        return "".join(each(name))

    def each(name: str) -> list[str]:
        return [equation(child) for child in element.findall(name)]

    def scripts() -> str:
        return notation.subscript(part("sub")) + notation.superscript(part("sup"))

    match element.tag:
        case "t":
            return element.text or ""
        case "del" | "moveFrom":
            return ""
        case "phant" if value(element, "phantPr/show") in ("0", "false", "off"):
            return ""
        case "f" if value(element, "fPr/type") == "noBar":
            return f"{part('num')} atop {part('den')}"
        case "f":
            return notation.fraction(part("num"), part("den"))
        case "sSub" | "sSup" | "sSubSup":
            return part("e") + scripts()
        case "sPre":
            return f" {scripts()}{part('e')}"
        case "rad":
            return notation.root("" if is_on(element, "radPr/degHide") else part("deg"), part("e"))
        case "nary":
            return f"{value(element, 'naryPr/chr', '∫')}{scripts()} {notation.grouped(part('e'))}"
        case "d":
            inside = value(element, "dPr/sepChr", "|").join(each("e"))
            return value(element, "dPr/begChr", "(") + inside + value(element, "dPr/endChr", ")")
        case "func":
            return f"{part('fName')}({part('e')})"
        case "limLow":
            return part("e") + notation.subscript(part("lim"))
        case "limUpp":
            return part("e") + notation.superscript(part("lim"))
        case "acc":
            return notation.grouped(part("e")) + value(element, "accPr/chr", "\u0302")
        case "bar":
            side = "overline" if value(element, "barPr/pos") == "top" else "underline"
            return f"{side}({part('e')})"
        case "m":
            return f"[{'; '.join(each('mr'))}]"
        case "mr":
            return ", ".join(each("e"))
        case "eqArr":
            return "; ".join(each("e"))
        case "oMathPara":
            return "\n".join(map(equation, element)).strip()
    return "".join(map(equation, element))
