"""The pieces of HTML that a notebook shows. Everything from a result is escaped here."""

import html
from collections.abc import Iterable, Sequence

from wavetank.search.text import printable

_CELL = "text-align:left;vertical-align:top;padding:.2em .7em"


class Html(str):
    def _repr_html_(self) -> str:
        # Jupyter would take text between dollar signs for mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{self}</div>'


def text(value: object) -> str:
    return html.escape(printable(str(value)))


def paragraph(value: str) -> Html:
    return Html(f"<p>{text(value)}</p>")


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    def row(cells: Sequence[object], tag: str) -> str:
        return (
            "<tr>" + "".join(f'<{tag} style="{_CELL}">{text(c)}</{tag}>' for c in cells) + "</tr>"
        )

    return Html(f"<table>{row(head, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>")
