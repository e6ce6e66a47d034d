"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
INDEX = ROOT / "docs/README.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


class Example(NamedTuple):
    language: str
    text: str

    @property
    def file(self):
        """The path that a comment on the example's first line names, if there is one."""
        named = re.match(r"(?:#|<!--) ([\w/-]+\.\w+)(?: -->)?\n", self.text)
        return named and named[1]

    def save(self, project):
        (file := project / self.file).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self.text)
        return file

    def commands(self):
        """Yield the words of each command that needs only Stepwell, without redirections."""
        for command in re.split(r"\n| && | \| ", self.text.replace("\\\n", "")):
            if command.startswith(("stepwell ", "cd ", "python ")):
                yield shlex.split(re.sub(r" [<>] \S+", "", command), comments=True)


def prose(page):
    """Return a page's text without its fenced examples."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def section(page, heading):
    """Return the text under a second-level heading of a page in docs/."""
    text = (ROOT / "docs" / page).read_text()
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def examples(page, language=None):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [Example(*block) for block in blocks if language in (None, block[0])]
