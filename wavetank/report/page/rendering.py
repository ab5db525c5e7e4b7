"""Filling in a template. Whatever it is given stays text."""

import re
from functools import cache
from importlib import resources

import jinja2
from markupsafe import Markup, escape

from wavetank.report.markup import Html
from wavetank.search import reach
from wavetank.search.failure import file_name
from wavetank.search.text import counted, printable, subjects_in_words


def render(template: str, **values: object) -> Html:
    """The part brings its style along. A page keeps one copy of that."""
    return Html(f'{style()}<div class="wt">{fill(template, **values)}</div>')


def fill(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def style() -> str:
    sheet = resources.files(__package__) / "templates" / "style.css"
    return f"<style>{sheet.read_text(encoding='utf-8')}</style>"


def anchor(kind: str, *names: str) -> str:
    """An id that no other names get, and that needs no quoting in an address."""
    parts = (file_name(name).encode("ascii", "ignore").decode() for name in names)
    return f"{kind}-{'.'.join(parts)}"


def _prose(words: str) -> Markup:
    """Our own sentences and docstrings mark code with backticks."""
    return Markup(re.sub("`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(words)))))


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(str(__package__)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": _prose, "counted": counted, "number": "{:,}".format}
    environment.tests["has_an_amount"] = re.compile(r"\bN\b").search
    environment.globals |= {"anchor": anchor, "describe_handler": reach.describe}
    environment.globals["subjects_in_words"] = subjects_in_words
    return environment
