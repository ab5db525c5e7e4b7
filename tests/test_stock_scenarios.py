import pytest

from wavetank.search.campaign import Budget, run_campaign
from wavetank.search.catalog import select

pytestmark = pytest.mark.long

SCENARIOS = {scenario.name: scenario for scenario in select([])}


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_the_short_pass_holds_and_reaches_its_marks(scenario, tmp_path):
    [result] = run_campaign([scenario], Budget(), tmp_path).results
    assert [each.failure.render() for each in result.found if not each.expected] == []
    assert (result.verdict, result.doubts) == ("pass", [])
