"""The manual's links lead somewhere, and its index lists every page."""

import re

import pytest

from tests.manual.pages import INDEX, PAGES, ROOT, every_page, name_of, prose

LINKING_PAGES = [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("examples/*/README.md"))]


def links(page):
    """Return the file and the anchor of each link that stays within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", LINKING_PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


@every_page
def test_no_two_headings_share_an_anchor(page):
    found = anchors(page)
    assert {anchor for anchor in found if found.count(anchor) > 1} == set()


def test_the_index_lists_every_page():
    listed = {file for file, _ in links(INDEX)}
    assert set(PAGES) - listed == {ROOT / "README.md", INDEX}
