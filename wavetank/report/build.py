"""Joining the notebooks that fit a result, running them, and saving them as one page."""

import os
import re
import tempfile
from importlib import resources
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from wavetank.report import markup
from wavetank.report.result import Result, load

MOST_FAILURES = 6

_FAMILIES = {"offload": ("offload", "pipeline"), "streams": ("streams", "sessions")}
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,"><title>wavetank: {verdict}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 68em; margin: 1em auto; padding: 0 1em }}
h1 {{ margin-top: 1.4em; border-bottom: 1px solid #ccc }}
table {{ border-collapse: collapse; margin: .8em 0; font-size: 14px }}
tr {{ border-bottom: 1px solid #e3e3e3 }}
pre {{ background: #f3f3f3; padding: .6em; white-space: pre-wrap; overflow-wrap: anywhere }}
img {{ max-width: 100%; margin: .6em 0 }}
.output_area {{ overflow-x: auto }}
.anchor-link, .prompt {{ display: none }}
</style></head><body>{body}</body></html>
"""


def build(folder: Path, baseline: Path | None = None) -> Path:
    result = load(folder)
    if baseline:
        load(baseline)
    notebook = _join(result, os.path.relpath(baseline, folder) if baseline else None)
    execute(notebook, folder)
    nbformat.write(notebook, folder / "report.ipynb")
    _describe_figures(notebook)
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    body = exporter.from_notebook_node(notebook)[0]
    page = folder / "report.html"
    page.write_text(_PAGE.format(verdict=markup.text(result.verdict), body=body), encoding="utf-8")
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
    """The verdict comes first, then the failures, and then the rest."""
    campaign = _with("campaign", folder=".", baseline=baseline)
    split = next(i for i, cell in enumerate(campaign) if "details" in cell.metadata.get("tags", ()))
    cells = campaign[:split]
    # One of each invariant goes before a second of any.
    names = [failure.invariant for failure in result.failures]
    order = sorted(range(len(names)), key=lambda index: names[:index].count(names[index]))
    for place, index in enumerate(order[:MOST_FAILURES]):
        cells += _with("failure", index=index)[bool(place) :]
    cells += campaign[split:]
    workloads = {each["workload"] for each in result.summary["scenarios"]}
    sections = [name for name, family in _FAMILIES.items() if workloads.intersection(family)]
    for name in ["exploration"] if result.summary["exploration"] else sections:
        cells += _with(name)
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    return nbformat.v4.new_notebook(cells=cells, metadata=read("campaign").metadata)


def _with(name: str, **parameters: object) -> list[Any]:
    """A notebook's cells. The result is loaded once, by the first notebook."""
    cells = read(name).cells
    for cell in cells:
        for key, value in (
            parameters.items() if "parameters" in cell.metadata.get("tags", ()) else ()
        ):
            line = f"{key} = {value!r}"
            cell.source = re.sub(
                rf"^{key} = .*$", line.replace("\\", r"\\"), cell.source, flags=re.M
            )
    is_first = "folder" in parameters
    return [cell for cell in cells if is_first or "setup" not in cell.metadata.get("tags", ())]


def _describe_figures(notebook: Any) -> None:
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if "image/png" in output.get("data", {}):
            output.metadata["image/png"]["alt"] = output.data["text/plain"]
