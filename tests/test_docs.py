"""Every link in the manual leads somewhere, and so does every page that the source names."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = ("bridge/src", "bridge/web", "config", "examples", "policies", "sidecar", "systemd", "tests/bench")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_one_place(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    readme, *manual = PAGES
    assert {str(page.relative_to(ROOT)) for page in manual} - set(links(readme)) == set()


def test_every_page_that_the_source_names_exists():
    files = [*ROOT.iterdir(), *(path for folder in SOURCE for path in (ROOT / folder).rglob("*"))]
    mentions = [
        (str(path.relative_to(ROOT)), link)
        for path in files
        if path.is_file() and not {"__pycache__", "_bridge"} & set(path.relative_to(ROOT).parts)
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text(errors="replace"))
    ]
    assert mentions
    assert [(name, link) for name, link in mentions if not resolves(link, ROOT / "README.md")] == []
