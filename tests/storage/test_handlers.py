"""Offload handlers on ordinary storage get the faults and the checks that ours get."""

import pytest

from tests.partial.test_partial_servers import breaks, result_of
from tests.storage import handlers
from tests.support import EXAMPLES
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner

CHAT = EXAMPLES / "chat_handlers.py"


def under_power_losses(name):
    return Runner(*customize(select(["offload/power-loss"]), {"handlers": name}))


def test_handlers_that_sync_their_files_hold():
    result = result_of(under_power_losses(f"{CHAT}:chat"), range(25))
    assert (result.broken, result.problems, result.missed_marks) == ({}, [], [])
    assert result.not_checked.keys().isdisjoint(result.scenario.document.require)


@pytest.mark.parametrize("left_out", ["sync(staged)", "sync(each)"])
def test_handlers_that_do_not_sync_a_file_or_its_directory_fail(left_out, tmp_path):
    (tmp_path / "hasty.py").write_text(CHAT.read_text().replace(left_out, "pass"))
    assert breaks(under_power_losses(f"{tmp_path}/hasty.py:chat"), "archive-before-reclaim")


def test_an_archive_in_sqlite_is_judged_by_its_rows():
    result = result_of(under_power_losses(f"{handlers.__file__}:sound"), range(10))
    assert (result.broken, result.problems) == ({}, [])
    assert result.judged["archive-before-reclaim"]
    assert breaks(under_power_losses(f"{handlers.__file__}:swallowing"), "archive-before-reclaim")
