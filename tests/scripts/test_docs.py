"""The manual's links, and the source files that it names, are there."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "data" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, and a hyphen for each space."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def missing_sources(page):
    """A path may be a pattern, and a word in capitals, as in apps/firn_NAME.c, stands for any."""
    paths = re.findall(r"`((?:apps|data|gpu|lib|mpi|scripts|star|tests)/[\w/.*-]+)", prose(page))
    patterns = {path: re.sub(r"[A-Z]{3,}", "*", path).rstrip("/") for path in paths}
    return [path for path, pattern in patterns.items() if not any(ROOT.glob(pattern))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_lead_somewhere(page):
    assert broken_links(page) == []
    assert missing_sources(page) == []


def test_what_is_not_there_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "## An `--o`, used\n```sh\n# comment\n```\n"
        "[a](#an---o-used) [b](page.md#comment) [c](gone.md) [d](https://example.org)\n"
        "`apps/firn_NAME.c` and `lib/gone.c`\n",
        encoding="utf-8",
    )
    assert broken_links(page) == ["page.md#comment", "gone.md"]
    assert missing_sources(page) == ["lib/gone.c"]
