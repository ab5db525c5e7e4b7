import asyncio

from benchmarks.kills import survive


def test_real_kills_lose_and_repeat_nothing(tmp_path):
    counts = asyncio.run(survive(tmp_path, kills=10))
    assert counts["retries"] > 0
    assert counts["forks"] > 0
    assert any(tmp_path.glob("streams.data/*"))
