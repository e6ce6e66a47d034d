"""Renders a streaming reply as Markdown. No text is hidden, and control codes are escaped.

Each finished block is printed once. Only the last block is redrawn, because a terminal cannot
redraw what has scrolled away.
"""

from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from rich.console import Console
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment, Segments

from stepwell_infra.cli import terminal

# Rich would drop HTML, as in `List<int>`, and lines such as `[1]: handbook.md`.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable("reference")


class LiveMarkdown:
    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console()
        self._open = ""
        self._live = Live(
            console=self._console, get_renderable=self._tail, transient=True, refresh_per_second=12
        )
        self._live.start()

    def add(self, text: str) -> None:
        self._open += terminal.inert(text)
        if "\n" not in text:
            return
        # An incomplete line could still become any kind of block, so it is not parsed yet.
        whole, _, begun = self._open.rpartition("\n")
        *finished, last = _blocks(whole)
        self._open = f"{last}\n{begun}"
        for block in finished:
            self._live.refresh()  # Without this refresh, the block would briefly appear twice.
            self._console.print(_joined([*self._lines(block), []]))

    def close(self) -> None:
        self.add("\n")
        rest, self._open = self._open, ""
        self._live.stop()
        self._console.print(_joined(self._lines(rest)))

    def _tail(self) -> Segments:
        return _joined(self._lines(self._open)[-max(self._console.height - 2, 1) :])

    def _lines(self, source: str) -> list[list[Segment]]:
        lines = [list(_tidied(it)) for it in self._console.render_lines(_parsed(source), pad=False)]
        filled = [at for at, line in enumerate(lines) if line]
        return lines[filled[0] : filled[-1] + 1] if filled else []


def _blocks(source: str) -> list[str]:
    lines = source.split("\n")
    starts = [token.map[0] for token in _PARSER.parse(source) if token.level == 0 and token.map]
    return ["\n".join(lines[start:end]) for start, end in pairwise([0, *starts[1:], len(lines)])]


def _parsed(source: str) -> Markdown:
    """Parse Markdown so that links show their addresses and line breaks are kept."""
    markdown = Markdown("", code_theme="ansi_dark", inline_code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _PARSER.parse(source)
    for inline in (child for token in markdown.parsed for child in token.children or ()):
        inline.type = "hardbreak" if inline.type == "softbreak" else inline.type
    return markdown


def _tidied(line: list[Segment]) -> Iterator[Segment]:
    """Strip a line's trailing padding, and escape control characters that parsing decoded."""
    left = len("".join(segment.text for segment in line).rstrip())
    for text, style, _ in line:
        if left > 0:
            yield Segment(terminal.inert(text[:left]), style)
        left -= len(text)


def _joined(lines: list[list[Segment]]) -> Segments:
    return Segments(segment for line in lines for segment in (*line, Segment.line()))
