"""A tool that makes files, for the tests of everything that passes files on to a user."""

import struct
import zlib

from stepwell.testing import Call, Say


def png(width, height):
    """A valid picture of some bars."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    def pixel(x, y):
        is_bar = x % 80 > 20 and height - y < (x // 80 + 1) * 35
        return b"\x33\x66\xcc" if is_bar else b"\xff\xff\xff"

    rows = (b"\0" + b"".join(pixel(x, y) for x in range(width)) for y in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(b"".join(rows))), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*it) for it in chunks)


CHART = png(420, 200)
TABLE = "month,total\nMärz,7\n".encode()
MADE = {"chart.png": CHART, "totals.csv": TABLE}
TOOLS = f'''
from stepwell import File, ToolContext, tool

@tool
def report() -> list[File]:
    """Draw a chart, and give its table."""
    return [File(name, data) for name, data in {MADE!r}.items()]

@tool
def blob(name: str, size: int, caller: ToolContext) -> File:
    """Make a file of this size."""
    return File(name, b"\\xff" * size)
'''
REPORT = Say(calls=[Call("report", {})])


def blob(name, size):
    return Say(calls=[Call("blob", {"name": name, "size": size})])
