"""Options for the tests that use wavetank. It costs the others nothing."""

from pathlib import Path

import pytest

_OPTIONS = {
    "seed": (int, "N", "the first seed"),
    "seeds": (int, "N", "runs for each test, in place of its own number"),
    "out": (Path, "DIR", "where failure files go (reports/tests)"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("wavetank")
    for name, (kind, metavar, text) in _OPTIONS.items():
        group.addoption(f"--wavetank-{name}", type=kind, metavar=metavar, help=text)


def pytest_configure(config: pytest.Config) -> None:
    for name in _OPTIONS:
        if (value := config.getoption(f"wavetank_{name}")) is not None:
            from wavetank.testing.api import overrides

            setattr(overrides, name, value)
