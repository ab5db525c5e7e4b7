"""Joining the notebooks that fit a result, running them, and saving their outputs as one page.

A cell's tags say whether it goes into the page:

- `interactive`: never.
- `setup`: only in the first notebook, so that the result is loaded once.
- `needs-NAME`: only if the result has that, such as `needs-faults` or `needs-forks`.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbconvert.filters.markdown_mistune import markdown2html_mistune

from wavetank.errors import BadInput
from wavetank.report.page.rendering import fill, style
from wavetank.report.result import Result, load

# The notebooks that follow `campaign`, each with the samples that it draws.
_DRAWS = {
    "offload": ("boundary",),
    "streams": ("tuples", "lag", "forks"),
    "exploration": ("states",),
}
_STYLE = re.compile(r"<style>.*?</style>", re.DOTALL)
_HEADING = re.compile(r'<h2 id="([^"]+)">([^<]+)')


def build(folder: Path, baseline: Path | None = None) -> Path:
    result = load(folder)
    # Whatever is wrong with the files is better told from here than from inside the kernel.
    for sighting in result.record.violations + result.record.expected:
        result.failure_of(sighting)
    if baseline:
        _ = load(baseline).record
    notebook = _join(
        result, os.path.relpath(baseline.resolve(), folder.resolve()) if baseline else None
    )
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


def execute(notebook: Any, folder: Path) -> None:
    """On this very Python, whatever kernels the user has, and over sockets in a private folder."""
    with tempfile.TemporaryDirectory() as scratch:
        kernels = KernelSpecManager(kernel_dirs=[])
        manager = AsyncKernelManager(
            kernel_spec_manager=kernels, transport="ipc", ip=f"{scratch}/k"
        )
        client = NotebookClient(notebook, manager, record_timing=False, timeout=600)
        client.execute(cwd=str(folder), env=os.environ | {"IPYTHONDIR": scratch}, cleanup_kc=True)


def _join(result: Result, baseline: str | None) -> Any:
    has = _contents_of(result)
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


def _contents_of(result: Result) -> set[str]:
    """All that a `needs-` tag can ask for, as far as this result has it."""
    has = {name for samples in _DRAWS.values() for name in samples if result.series(name)}
    sizes = {
        "problems": len(result.record.violations),
        "faults": len(result.faults),
        "calls": len(result.operations),
    }
    has.update(name for name, size in sizes.items() if size)
    is_sampled = not result.record.exploration and result.runs.scenario.duplicated().any()
    if is_sampled and len(result.marks):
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
    """As HTML. The verdict is the page's title, so each notebook's headings move down a level."""
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            html = markdown2html_mistune(re.sub("^#", "##", cell.source, flags=re.MULTILINE))
            yield re.sub(r'<a class="anchor-link".*?</a>', "", html)
        for output in cell.get("outputs", ()):
            if "text/html" in output.get("data", {}):
                yield output.data["text/html"]
