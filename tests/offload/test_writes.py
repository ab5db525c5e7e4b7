"""`archive-writes-bounded` counts what is written again, in whatever way handlers write."""

import gzip
from datetime import timedelta
from pathlib import Path

import pytest
from restate import InvocationRetryPolicy

from wavetank.protocols.offload.mutants import Hedged
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner
from wavetank.sim.faults import Fault
from wavetank_impl.offload import Hardened
from wavetank_model.check import Held, Unjudged
from wavetank_model.offload.invariants import ARCHIVE_WRITES_BOUNDED
from wavetank_model.offload.views import Append
from wavetank_model.offload.writes import Writes, WritesBounded
from wavetank_model.verdict import Violation

RULE = ARCHIVE_WRITES_BOUNDED.name
FOREIGN = Path(__file__).with_name("foreign.py")
PAGE, DATABASE = b'["m1","m2"]', b"SQLite format 3\0"


def answers(calls_of, times, *, is_object_store=False, faults=(), seconds_apart=0.01):
    """`calls_of(n)` are the changes that invocation n makes. m1 and m2 are appended at 10 s."""
    writes = Writes(is_object_store)
    for number in range(times):
        for changed in calls_of(number):
            writes.files_changed(11 + number * seconds_apart, changed, f"offload {number}")
    history = [Append(name=m, start=10, conversation="c", message=m) for m in ("m1", "m2")]
    return list(WritesBounded(ARCHIVE_WRITES_BOUNDED).judge(writes, history, faults))


def is_broken(*arguments, **options):
    return any(isinstance(answer, Violation) for answer in answers(*arguments, **options))


def staged(temporary, content=PAGE):
    """Open, write, sync, rename, and sync again."""
    calls = [{temporary: b""}, {temporary: content}, {temporary: content}]
    return [*calls, {temporary: None, "page": content}, {"page": content}]


def numbered(count):
    return " ".join(f"m{number}" for number in range(1, count + 1)).encode()


ONE_WRITE = {
    "a fresh temporary file": lambda n: staged(f"tmp{n}"),
    "one temporary name": lambda n: staged("tmp"),
    "truncated first": lambda n: [{"page": b""}, {"page": PAGE}],
    "in place": lambda n: [{"page": PAGE}],
    "byte by byte": lambda n: [{"page": PAGE[:end]} for end in range(len(PAGE) + 1)],
    "under a new name": lambda n: [{f"page{n}": PAGE}],
    "with five replicas": lambda n: [{f"{replica}/page": PAGE} for replica in range(5)],
    "with the time in it": lambda n: staged(f"tmp{n}", b"at %d: %s" % (n, PAGE)),
    "gzipped": lambda n: staged(f"tmp{n}", gzip.compress(PAGE, mtime=n)),
}


@pytest.mark.parametrize("calls_of", ONE_WRITE.values(), ids=ONE_WRITE)
def test_a_segment_may_be_written_three_times_and_not_four(calls_of):
    assert answers(calls_of, 3) == [Held(1)]
    assert is_broken(calls_of, 4)


NO_REPEAT = {
    "one file that grows": lambda n: [{"all": numbered(n + 2)}],
    "one file that is replaced": lambda n: staged("tmp", b"[%s]" % numbered(n + 2)),
    "an index that quotes a message": lambda n: staged("tmp", b"title m1, %d pages" % n),
    "a log": lambda n: [{"log": b"wrote m1 m2\n" + b"nothing to do\n" * n}],
    "a lock file": lambda n: [{"lock": b"held"}, {"lock": None}],
    "a file that is moved on": lambda n: [{f"{n - 1}/page": None, f"{n}/page": PAGE}],
}


@pytest.mark.parametrize("calls_of", NO_REPEAT.values(), ids=NO_REPEAT)
def test_what_repeats_no_segment_is_free(calls_of):
    assert not is_broken(calls_of, 20)


def test_a_database_is_left_unjudged():
    def commit(number):
        return [{"db": DATABASE + PAGE}]

    assert [type(answer) for answer in answers(commit, 20)] == [Unjudged, Held]


def test_each_put_is_a_write_even_in_one_invocation():
    assert is_broken(lambda n: [{"page": PAGE}] * 4, 1, is_object_store=True)


@pytest.mark.parametrize(
    ("faults", "seconds_apart", "allowed"),
    [([10.9], 0.001, 4), ([10.8, 10.9], 0.001, 5), ([9, 12], 0.001, 3), ([11], 0.5, 7), ([], 9, 3)],
    ids=["a fault", "two", "before and after it", "a fault that lasts", "slow with no fault"],
)
def test_the_faults_that_a_segment_meets_allow_more(faults, seconds_apart, allowed):
    options = {"faults": faults, "seconds_apart": seconds_apart}
    assert not is_broken(ONE_WRITE["in place"], allowed, **options)
    assert is_broken(ONE_WRITE["in place"], allowed + 1, **options)


def burst(handlers, **settings):
    [scenario] = customize(select(["offload/burst"]), {"handlers": handlers})
    settings = scenario.document.settings | settings
    return Runner(scenario.with_changes(faults={}, settings=settings))


@pytest.mark.parametrize(
    "handlers", ["original", f"{Hedged.__module__}:Hedged", f"{FOREIGN}:looks_first"]
)
def test_thrifty_handlers_unlike_ours_hold(handlers):
    findings = burst(handlers).run_seed(1).findings
    assert findings.violations == []
    assert findings.judged[RULE] > 3


@pytest.mark.parametrize("handlers", ["uploading", "sound"])
def test_handlers_that_write_at_each_append_break_it(handlers):
    runner = burst(f"{FOREIGN}:{handlers}")
    violation = runner.run_seed(1).violation(RULE)
    assert violation.contrast.expected.startswith("at most 3 writes")
    assert violation.contrast.expected.endswith("with no fault")


def test_each_failure_of_a_run_allows_a_write_however_soon_it_is_retried(monkeypatch):
    policy = InvocationRetryPolicy(timedelta(milliseconds=1), exponentiation_factor=1)
    monkeypatch.setitem(Hardened.offload_options, "invocation_retry_policy", policy)
    runner, fault = (
        burst("hardened"),
        Fault("run-fails-late", "offloadPrefix 0..0: after a run", 1, 9),
    )
    trial = runner.run_plan(runner.run_seed(1).plan, [fault])
    assert sum(event.text == "rename to 000000000000.json" for event in trial.events) == 10
    assert trial.findings.violations == []


def test_a_scenario_with_few_writers_says_that_it_does_not_check():
    assert "fewer than 10 `writers`" in burst("hardened", writers=9).survey().not_checked[RULE]
