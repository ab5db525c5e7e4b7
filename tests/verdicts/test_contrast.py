"""A user's own check, and a user's assertion, end with what was expected and what came."""

from pathlib import Path

import pytest

import wavetank
from wavetank.protocols.assertions import violation_of
from wavetank.sim.escapes import Escape
from wavetank_model.history import Operation


class NothingLost(wavetank.Check):
    """Every write can be read."""

    name = "nothing-lost"
    harm = "lost-data"


@pytest.mark.parametrize(
    ("evidence", "values", "contrast"),
    [
        ("", {"expected": ["a"], "got": None}, ("['a']", "None", "")),
        ("from n2", {"expected": "a", "got": ""}, ("a", "''", "from n2")),
        ("a is gone", {}, ("Every write can be read.", "a is gone", "")),
        ("", {}, ("Every write can be read.", "A write is lost.", "")),
    ],
)
def test_a_check_may_say_expected_and_got(evidence, values, contrast):
    write, read = Operation(name="w1", start=0, end=1), Operation(name="r1", start=2, end=3)
    violation = NothingLost().broken("A write is lost.", evidence, write, read, **values)
    assert violation.contrast == contrast
    assert (violation.harm, violation.witnesses, violation.time) == ("lost-data", ("w1", "r1"), 3)


def test_an_unknown_harm_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"Typo\.harm is 'lost', and must be one of: lost-data"):
        type("Typo", (wavetank.Check,), {"harm": "lost"})


def violation_from(function, home):
    with pytest.raises((AssertionError, KeyError)) as caught:
        function()
    return violation_of(Escape(caught.value, 0, 0), [], home)


def test_an_assertion_that_pytest_rewrote_shows_its_values():
    def counts():
        orders = ["tea", "tea"]
        assert len(orders) == 1, "ordered twice"

    expected, got, note = violation_from(counts, Path(__file__).parent).contrast
    assert (expected, got) == ("len(orders) == 1", "2 == 1")
    assert note.startswith("test_contrast.py:")


@pytest.mark.parametrize(
    ("line", "expected", "got"),
    [
        ("assert (total ==\n 1)", "total == 1", "total = 2"),
        ("{}[total]", "no exception from `{}[total]`", "KeyError: 2"),
    ],
)
def test_plain_code_shows_its_variables_and_no_path_of_the_machine(tmp_path, line, expected, got):
    (file := tmp_path / "app.py").write_text(f"total = 2\n{line}\n")
    code = compile(file.read_text(), str(file), "exec")
    violation = violation_from(lambda: exec(code, {}), Path("/elsewhere"))
    assert violation.contrast[:2] == (expected, got)
    assert violation.evidence.startswith("app.py:")
