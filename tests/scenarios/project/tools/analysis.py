"""Tools that read a caller's files and return files. They need only the standard library."""

import io
import struct
import zipfile
import zlib
from xml.etree import ElementTree

from stepwell import File, ToolContext, tool


def bar(width):
    """Draw a black bar as a PNG."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(1 + width)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


@tool
def sum_workbook(name: str, caller: ToolContext):
    """Sum the numbers of a workbook's first sheet, and draw the total."""
    yield f"Reading {name}"
    with zipfile.ZipFile(io.BytesIO(caller.files[name].data)) as workbook:
        sheet = ElementTree.fromstring(workbook.read("xl/worksheets/sheet1.xml"))
    cells = (cell for cell in sheet.iterfind(".//{*}c") if cell.get("t", "n") == "n")
    total = sum(int(cell.findtext("{*}v")) for cell in cells)
    return {"total": total, "chart": File("total.png", bar(total))}


@tool(timeout=120)
def reverse_file(name: str, caller: ToolContext) -> File:
    """Return a file's bytes in reverse."""
    return File("reversed.bin", caller.files[name].data[::-1])
