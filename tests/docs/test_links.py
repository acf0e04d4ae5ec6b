import re

import pytest

from tests.docs.pages import PAGES, ROOT, name_of, prose, read


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(read(page)), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link as it is written, with its file and anchor."""
    for link in re.findall(r"\]\((?!\w+:)([^)]*)\)", prose(read(page))):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path if path else page).resolve(), anchor


def broken_links(page):
    return [
        link
        for link, file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# What `it` does\n\n[a](#what-it-does) [b](page.md#gone) [c](gone.md)\n")
    assert broken_links(page) == ["page.md#gone", "gone.md"]


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = {file for _, file, _ in links(index)}
    unlisted = {name_of(page) for page in PAGES if page.resolve() not in listed}
    assert unlisted == {"README.md", "docs/README.md"}
