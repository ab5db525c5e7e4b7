"""Shared by the tests of the page."""

import ast
import contextlib
import html
import re
from pathlib import Path
from unittest import mock

import nbformat

from wavetank.report import build


def page_of(folder, baseline=None):
    """Builds a report in this process. A kernel gives the same page, and takes seconds to start."""
    with mock.patch.object(build, "execute", _execute):
        return build.build(Path(folder), baseline and Path(baseline))


def words(markup):
    """The text of a page or of a part, on one line."""
    markup = re.sub(r"(?s)<style>.*?</style>|</?(?:a|b|i|em|span|code)\b[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def _execute(notebook, folder):
    names = {}
    with contextlib.chdir(folder):
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                continue
            if not isinstance(ast.parse(cell.source).body[0], ast.Expr):
                exec(cell.source, names)
                continue
            data = {"text/html": eval(cell.source, names)._repr_html_()}
            cell.outputs = [nbformat.v4.new_output("execute_result", data)]
