"""Joining the notebooks that fit a result, running them, and saving their outputs as one page.

A cell's tags say whether it goes into the page:

- `interactive`: never.
- `setup`: only in the first notebook, so that the result is loaded once.
- `needs-NAME`: only if the result has that, such as `needs-faults` or `needs-forks`.
"""

import os
import re
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import mistune
import nbformat

from wavetank.errors import BadInput
from wavetank.report.kernel import execute
from wavetank.report.page.rendering import fill, style
from wavetank.report.stored import Stored, read_summary
from wavetank.search.tables import COLUMNS

# The notebooks that follow `campaign`, each with the samples that it draws.
_DRAWS = {
    "offload": ("boundary",),
    "streams": ("tuples", "lag", "forks"),
    "exploration": ("states",),
}
_STYLE = re.compile(r"<style>.*?</style>", re.DOTALL)
_HEADING = re.compile(r'<h2 id="([^"]+)">([^<]+)')


def build(folder: Path, baseline: Path | None = None) -> Path:
    result = Stored(folder, read_summary(folder))
    # Whatever is wrong with the files is better told from here than from inside the kernel.
    filled = {table for table in COLUMNS if result.has_rows(table)}
    for sighting in result.record.violations + result.record.expected:
        result.failure_of(sighting)
    path_to_baseline = None
    if baseline:
        _ = Stored(baseline, read_summary(baseline)).record
        path_to_baseline = os.path.relpath(baseline.resolve(), folder.resolve())
    notebook = _join(_contents_of(result, filled), path_to_baseline)
    execute(notebook, folder)
    page = folder / "report.html"
    try:
        nbformat.write(notebook, folder / "report.ipynb")
        page.write_text(_page(notebook, result.verdict), encoding="utf-8")
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from None
    return page


def read(name: str) -> Any:
    source = resources.files("wavetank_data") / "notebooks" / f"{name}.ipynb"
    return nbformat.reads(source.read_text(encoding="utf-8"), as_version=4)


def _join(has: set[str], baseline: str | None) -> Any:
    """One notebook, of the cells that have something to show."""
    first = read("campaign")
    for cell in first.cells:
        if "parameters" in _tags(cell):
            cell.source = _assigned(cell.source, folder=".", baseline=baseline)
    cells = list(first.cells)
    for name, samples in _DRAWS.items():
        if has.intersection(samples):
            own = read(name).cells
            cells += [cell for cell in own if "setup" not in _tags(cell)]
    cells = [cell for cell in cells if _belongs(cell, has)]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    return nbformat.v4.new_notebook(cells=cells, metadata=first.metadata)


def _contents_of(result: Stored, filled_tables: set[str]) -> set[str]:
    """All that a `needs-` tag can ask for, as far as this result has it."""
    record = result.record
    has = {name for samples in _DRAWS.values() for name in samples if result.samples_of(name)}
    if record.violations:
        has.add("problems")
    if "faults" in filled_tables:
        has.add("faults")
    if "operations" in filled_tables:
        has.add("calls")
    is_sampled = not record.exploration and any(each.runs > 1 for each in record.scenarios)
    if is_sampled and "marks" in filled_tables:
        has.add("sampled-marks")
    if has & {"faults", "calls", "sampled-marks"}:
        has.add("figures")
    return has


def _belongs(cell: Any, has: set[str]) -> bool:
    needs = {tag.removeprefix("needs-") for tag in _tags(cell) if tag.startswith("needs-")}
    return needs <= has and "interactive" not in _tags(cell)


def _tags(cell: Any) -> list[str]:
    return list(cell.metadata.get("tags", ()))


def _assigned(source: str, **values: object) -> str:
    """The source, with other values in its lines of the form `name = …`."""
    lines = []
    for line in source.split("\n"):
        name = line.partition(" = ")[0]
        lines.append(f"{name} = {values[name]!r}" if name in values else line)
    return "\n".join(lines)


def _page(notebook: Any, verdict: str) -> str:
    opening, *sections = _outputs(notebook)
    body = opening + "".join(sections)
    # Each output brings its own style, so that it shows in Jupyter. The page needs one copy.
    styles = dict.fromkeys([style(), *_STYLE.findall(body)])
    contents = _HEADING.findall("".join(sections))
    body = _STYLE.sub("", body)
    return fill("page.html", verdict=verdict, styles=styles, contents=contents, body=body)


def _outputs(notebook: Any) -> Iterator[str]:
    """Each cell's text or outputs, as HTML."""
    markdown = mistune.create_markdown(renderer=_Sections())
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            yield str(markdown(cell.source))
        for output in cell.get("outputs", ()):
            if "text/html" in output.get("data", {}):
                yield output.data["text/html"]


class _Sections(mistune.HTMLRenderer):
    def heading(self, text: str, level: int, **attributes: Any) -> str:
        """One level down, since the verdict is the page's title. Its id is as in Jupyter."""
        return super().heading(text, level + 1, id=text.replace(" ", "-"))
