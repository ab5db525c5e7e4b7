"""Writes the parts of the manual that come from the code. `make docs` runs it.

On a page, the line `<!-- table: marks streams -->` stands for the table that `marks("streams")` in
this file yields, and `<!-- text: commands -->` for the reference of the commands. Each is written
between that line and the next `<!-- end -->`.
"""

import re
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from docs.command_line import markdown_table, reference
from wavetank.protocols.mutants import MUTANTS
from wavetank.protocols.stock import WORKLOADS
from wavetank.search.catalog import select
from wavetank.search.outline import outline_of
from wavetank_model.verdict import Rule, Unobservable

PAGES = sorted(Path(__file__).parent.glob("*.md"))
_SLOT = re.compile(r"^<!-- (table|text): ([\w -]+) -->\n.*?^<!-- end -->", re.DOTALL | re.MULTILINE)

Table = Iterable[Sequence[object]]


def invariants(workload: str, *besides: str) -> Table:
    yield "Invariant", "Holds that", "From"
    listed = {rule.name for other in besides for rule in outline_of(other).invariants}
    for rule in outline_of(workload).invariants:
        if rule.name not in listed:
            yield f"`{rule.name}`", rule.holds, rule.source


def faults() -> Table:
    yield "Kind", "What happens", "N"
    for kind in dict.fromkeys(kind for each in map(outline_of, WORKLOADS) for kind in each.faults):
        yield f"`{kind.name}`", kind.summary, f"{kind.least} to {kind.most:,}" if kind.most else ""


def marks(workload: str, *besides: str) -> Table:
    yield "Mark", "Reached when"
    for name, mark in outline_of(workload).marks.items():
        if mark.summary and not any(name in outline_of(other).marks for other in besides):
            yield f"`{name}`", mark.summary


def settings(workload: str) -> Table:
    yield "Setting", "Default", "Limit", "Meaning"
    kind = outline_of(workload).settings
    properties: dict[str, Any] = msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"]
    for name, schema in properties.items():
        most = schema.get("maximum", schema.get("maxItems"))
        limit = f"{most:,}" if most else ", ".join(f'`"{v}"`' for v in schema.get("enum", ()))
        default = msgspec.json.encode(getattr(kind(), name)).decode()
        yield f"`{name}`", f"`{default}`", limit, schema["description"]


def scenarios(*groups: str) -> Table:
    yield "Scenario", "What it does"
    yield from ((f"`{each.name}`", each.document.summary) for each in select(groups))


def mutants() -> Table:
    yield "Mutant", "The bug", "Breaks", "Source"
    for each in MUTANTS.values():
        yield f"`{each.name}`", each.summary, f"`{each.breaks}`", each.source


def stated_in(module: str) -> list[Rule | Unobservable]:
    values = vars(import_module(f"wavetank_model.{module}")).values()
    return [each for each in values if isinstance(each, Rule | Unobservable)]


def rules(*module: str) -> Table:
    yield "Section", "Level", "Rule", "Reported under", "Mutants"
    for rule in stated_in(".".join(module)):
        if isinstance(rule, Rule):
            names = [f"`{each.name}`" for each in MUTANTS.values() if each.rule == rule.name]
            yield rule.section, rule.level, rule.text, f"`{rule.invariant.name}`", ", ".join(names)


def unobservable(*module: str) -> Table:
    yield "Section", "The MUST", "Why nobody can judge it"
    yield from (each for each in stated_in(".".join(module)) if isinstance(each, Unobservable))


def refreshed(page: str) -> str:
    def fill(slot: re.Match[str]) -> str:
        kind, (name, *arguments) = slot[1], slot[2].split()
        content = reference() if kind == "text" else markdown_table(*globals()[name](*arguments))
        return f"<!-- {kind}: {slot[2]} -->\n{content}<!-- end -->"

    return _SLOT.sub(fill, page)


if __name__ == "__main__":
    from wavetank import load, plots
    from wavetank.gate.init import job

    jobs = Path(__file__).parents[1] / "examples/ci"
    (jobs / "github.yml").write_text(job.example("github"), encoding="utf-8")
    (jobs / "gitlab.yml").write_text(job.example("gitlab"), encoding="utf-8")

    sample = load(Path(__file__).parents[1] / "reports/sample").failures[0]
    plots.diagram(sample).savefig(
        Path(__file__).with_name("failure.png"), dpi=110, metadata={"Software": None}
    )
    for path in PAGES:
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
