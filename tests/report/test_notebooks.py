"""The notebooks as a user runs them: copied from the installed package, outside the checkout."""

import json
from pathlib import Path

import nbformat
import pytest

from wavetank.report import build

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def executed(cells, folder):
    """What each cell of code shows, as HTML if it can."""
    notebook = nbformat.v4.new_notebook(cells=cells, metadata=build.read("tutorial").metadata)
    build.execute(notebook, folder)
    shown = []
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        assert [output for output in cell.outputs if output.get("name") == "stderr"] == []
        data = [output.get("data") or {"text/plain": output.text} for output in cell.outputs]
        shown.append("".join(each.get("text/html") or each["text/plain"] for each in data))
    return shown


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_notebook_is_committed_bare(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)


def test_the_tutorial_goes_from_the_torn_read_to_its_repair(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    facts = """
def order(run):
    rows = run.trace[run.trace.call.isin(calls) & run.trace.kind.isin(["effect", "end"])]
    return [row.call.split()[0] + " " + row.text.split()[0] for row in rows.itertuples()]

import json
print(json.dumps({
    "verdicts": [each.verdict for each in (before, broken, repaired, after, whole)],
    "invariant": failure.invariant,
    "orders": [order(broken), order(repaired)],
    "faults": int((whole.trace.kind == "fault").sum()),
}))"""
    cells = [*build.read("tutorial").cells, nbformat.v4.new_code_cell(facts)]
    *shown, printed = executed(cells, tmp_path)
    reached = json.loads(printed)
    assert reached["verdicts"] == ["fail", "fail", "pass", "pass", "pass"]
    assert (reached["invariant"], reached["faults"] > 0) == ("history-is-prefix", True)
    # Its text says that the read lies between the two sets, before the repair and after it.
    for order in reached["orders"]:
        assert order[0] == order[2] == "append set"
        assert order[1].startswith("history archive.messageCount=")
    assert sum("A space-time diagram" in each for each in shown) == 3
    assert "\x1b" not in "".join(shown)  # a progress bar
    assert "Both versions during seed" in shown[-1]


def test_the_tools_run_on_a_result_and_draw_only_what_it_has_data_for(cli, tmp_path):
    cli("run", "findings/09-long-key", "streams/producers", "--seeds", 2, "--jobs", 1)
    (tmp_path / "notebooks").mkdir()
    tools = [build.read(name).cells for name in ("failure", "offload", "streams", "exploration")]
    shown = executed([cell for cells in tools for cell in cells], tmp_path / "notebooks")
    page = "".join(shown)
    assert (page.count("A space-time diagram"), page.count("<img")) == (1, 1)
    assert "Each try of each append" in page
    assert "holds no sample of a fork" in page
    # `original` ran only to show a known bug, so its sample says nothing of this result's code.
    assert "holds no sample of an offload" in page
