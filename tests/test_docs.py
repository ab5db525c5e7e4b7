"""The manual agrees with the code. `tests/manual` runs its walk-throughs."""

import re
from pathlib import Path

import pytest

from docs.tables import PAGES, refreshed

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page))


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_code(page):
    text = page.read_text(encoding="utf-8")
    assert refreshed(text) == text, "run `make docs`"


@pytest.mark.parametrize(
    "page", [README, ROOT / "reports/README.md", *MANUAL], ids=lambda p: str(p.relative_to(ROOT))
)
def test_links_and_their_anchors_lead_somewhere(page):
    assert [link for link in links_of(page) if not leads_somewhere(link, page)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links_of(README)}
    assert set(MANUAL) - linked == set()


def test_each_page_that_the_code_names_exists():
    folders = "wavetank", "model", "impl", "examples"
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    text = "".join(path.read_text(encoding="utf-8") for path in sources)
    named = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_each_file_that_the_architecture_names_exists():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = re.findall(r"`((?:wavetank|model|impl|tests|scenarios|docs)/[a-z_/.]*)`", page)
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_scenario_in_the_manual_runs(cli):
    text = (ROOT / "docs/scenarios.md").read_text(encoding="utf-8")
    Path("example.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1])
    assert cli("run", "example.toml").status == 0
