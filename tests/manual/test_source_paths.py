"""The source files that the manual names exist, and define what the manual says is in them."""

import re

import pytest

from tests.manual.pages import ROOT, every_page, prose

# These pages are about Stepwell's source, so every path in them is checked. On other pages, a path
# such as `tools/orders.py` belongs to the reader's project unless it has one of these prefixes.
SOURCE_PAGES = ("architecture.md", "contributing.md", "threat-model.md")
REPOSITORY_PREFIXES = ("layers/", "functions/", "infra/", "tests/", "examples/", "stepwell/")
NOT_IN_THE_REPOSITORY = {"sql/", ".stepwell/", "stepwell.yaml"}

# A path is relative to the repository or to the library. The threat model's are relative to tests/.
BASES = (ROOT, ROOT / "layers", ROOT / "layers/stepwell")
PATH = r"[\w./-]+\.(?:py|sql|toml|yaml)|[\w.][\w./-]*/"


def find(page, path):
    bases = (*BASES, ROOT / "tests") if page.name == "threat-model.md" else BASES
    return next((base / path for base in bases if (base / path).exists()), None)


@every_page
def test_source_paths_exist(page):
    paths = set(re.findall(rf"`({PATH})`", prose(page))) - NOT_IN_THE_REPOSITORY
    if page.name not in SOURCE_PAGES:
        paths = {path for path in paths if path.startswith(REPOSITORY_PREFIXES)}
    paths |= set(re.findall(r"(?<![\w/])tests/[\w/]+\.py", page.read_text()))
    assert sorted(path for path in paths if not find(page, path)) == []


@every_page
def test_modules_to_run_exist(page):
    modules = re.findall(r"python\s+-m\s+(tests[\w.]+)", page.read_text())
    paths = [module.replace(".", "/") for module in modules]
    missing = [p for p in paths if not find(page, f"{p}.py") and not find(page, f"{p}/__main__.py")]
    assert missing == []


@pytest.mark.parametrize("name", ["architecture.md", "contributing.md"])
def test_a_name_is_defined_in_the_file_that_is_given_for_it(name):
    """The pages point at code with the phrase "`name` in `path`"."""
    page = ROOT / "docs" / name
    pointers = re.findall(r"`([\w.]+)`\s+in\s+`([\w/]+\.(?:py|sql))`", prose(page))
    assert pointers
    assert [(name, path) for name, path in pointers if not defines(find(page, path), name)] == []


def defines(file, dotted_name):
    source = file.read_text() if file else ""
    return all(
        re.search(rf"(def|class|FUNCTION) {name}\b|^{name}\b.* = ", source, re.MULTILINE)
        for name in dotted_name.split(".")
    )
