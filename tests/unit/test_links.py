"""Every link in the manual leads to a file, and to a heading that the file has."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def prose(page):
    """The page without its fenced code, in which a comment looks like a heading."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives the headings. It numbers those that repeat."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    repeats = {f"{anchor}-{number}" for anchor, count in counts.items() for number in range(1, count)}
    return counts.keys() | repeats


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def test_a_missing_file_and_a_missing_heading_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A variant's `setup`\n## Twice\n## Twice\n```yaml\n# comment\n```\n"
        "[a](#a-variants-setup) [b](page.md#twice-1) [c](https://example.com/#x) [d](#comment) ![e](gone.png)\n"
    )
    assert broken_links(page) == ["#comment", "gone.png"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    assert broken_links(page) == []
