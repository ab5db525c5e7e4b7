"""`list`: the built-in names that the other commands take."""

import json
from typing import Any

from rich.table import Table

from wavetank.cli import options
from wavetank.cli.output import stdout
from wavetank.protocols.stock import WORKLOADS
from wavetank.search.catalog import select
from wavetank.search.outline import outline_of


def inventory() -> dict[str, list[dict[str, Any]]]:
    workloads = list(map(outline_of, WORKLOADS))
    kinds = {kind.name: kind for workload in workloads for kind in workload.faults}
    return {
        "scenarios": [{"name": s.name, "summary": s.document.summary} for s in select([])],
        "invariants": [
            {"name": rule.name, "workload": workload.name, "holds": rule.holds}
            for workload in workloads
            for rule in workload.invariants
        ],
        "faults": [{"name": kind.name, "summary": kind.summary} for kind in kinds.values()],
        "subjects": [
            {"name": name, "workload": workload.name, "option": f"--{role}"}
            for workload in workloads
            for role, names in workload.subjects.items()
            for name in names
        ],
    }


def list_all(as_json: options.Json = False) -> None:
    """List the scenarios, invariants, fault kinds and built-in subjects."""
    if as_json:
        print(json.dumps(inventory()))
        return
    for title, rows in inventory().items():
        table = Table(box=None, pad_edge=False)
        table.add_column(title.capitalize(), no_wrap=True, style="bold")
        for _ in range(len(rows[0]) - 1):
            table.add_column()
        for row in rows:
            table.add_row(*row.values())
        stdout.print(table, "", soft_wrap=False)
