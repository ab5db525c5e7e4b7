import re
from pathlib import Path

import pytest

from docs.tables import PAGES, refreshed

README = Path(__file__).parent.parent / "README.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_code(page):
    text = page.read_text(encoding="utf-8")
    assert refreshed(text) == text, "run `make docs`"


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_scenario_in_the_manual_runs(cli):
    text = (README.parent / "docs/scenarios.md").read_text(encoding="utf-8")
    Path("example.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1])
    assert cli("run", "example.toml").status == 0


def test_each_test_that_holds_a_rule_exists():
    named = re.findall(r"`(test_\w+)`", (README.parent / "docs/sessions.md").read_text("utf-8"))
    sources = "".join(path.read_text("utf-8") for path in Path(__file__).parent.rglob("*.py"))
    assert named
    assert [name for name in named if f"def {name}(" not in sources] == []
