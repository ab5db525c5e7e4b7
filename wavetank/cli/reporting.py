"""`report`: the page and the notebook of a result that is already there."""

from pathlib import Path
from typing import Annotated

import typer

from wavetank.cli.arguments import DEFAULT_OUT
from wavetank.search.text import printable


def report(
    folder: Annotated[Path, typer.Argument(help="A result folder.")] = DEFAULT_OUT,
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier result to compare with.", metavar="DIR")
    ] = None,
) -> None:
    """Write report.ipynb and a self-contained report.html into a result folder."""
    from wavetank.report.build import build  # Jupyter is slow to import

    print(printable(f"report: {build(folder, baseline)}"))
