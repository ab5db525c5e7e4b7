"""Holding the check against the plain search, on small histories that are legal or corrupted.

python -m tests.streams.oracle HISTORIES [FIRST_SEED]
"""

import re
import sys
from collections import Counter
from itertools import count, islice
from random import Random
from typing import NamedTuple

from tests.streams.toy import legal_history, offset
from wavetank_model.streams import form, gaps, settling
from wavetank_model.streams.check import Checker, check
from wavetank_model.streams.history import Declared
from wavetank_model.streams.machine.search import Found, search
from wavetank_model.streams.tally import Tally


def shift_offset(random, history, each):
    said = int(each.reply_headers.get("stream-next-offset", 0))
    if "stream-next-offset" in each.reply_headers:
        each.reply_headers["stream-next-offset"] = offset(max(0, said + random.choice((-1, 1))))


def flip_flag(random, history, each):
    name = random.choice(("stream-closed", "stream-up-to-date"))
    if not each.reply_headers.pop(name, None):
        each.reply_headers[name] = "true"
    flag = random.choice((b'"upToDate": ', b'"streamClosed": '))
    each.reply = re.sub(
        flag + rb"(true|(false))", lambda m: flag + (b"true " if m[2] else b"false"), each.reply
    )
    each.arrivals = [(time, len(each.reply)) for time, _ in each.arrivals]


def change_data(random, history, each):
    items = re.findall(rb"[mn]\d+", each.reply)
    if items:
        other = b"m%d" % random.randrange(len(history) + 1)
        pattern = re.escape(random.choice(items)) + rb"\b"
        each.reply = re.sub(pattern, other, each.reply, count=1)
        each.arrivals = [(time, len(each.reply)) for time, _ in each.arrivals]


def refuse(random, history, each):
    each.status, each.reply_headers, each.reply = random.choice((404, 409, 410)), {}, b""


def borrow_answer(random, history, each):
    alike = [e for e in history if e.status and (e.method, e.query) == (each.method, each.query)]
    other = random.choice(alike)
    each.status, each.reply_headers, each.reply = (
        other.status,
        dict(other.reply_headers),
        other.reply,
    )
    each.arrivals = [(each.end, len(each.reply))] if other.arrivals else []


def move_in_time(random, history, each):
    by = random.choice((-6, -3, 3, 6, 20))
    each.start, each.end = each.start + by, each.end + by
    each.arrivals = [(time + by, size) for time, size in each.arrivals]


def forget(random, history, each):
    history.remove(each)


CORRUPTIONS = shift_offset, flip_flag, change_data, refuse, borrow_answer, move_in_time, forget


def history_of(seed):
    random = Random(seed)
    history = legal_history(random)
    is_corrupted = seed % 4 > 0
    for _ in range(random.choice((1, 1, 2)) if is_corrupted else 0):
        if answered := [each for each in history[1:] if each.status]:
            random.choice(CORRUPTIONS)(random, history, random.choice(answered))
    return history, is_corrupted


class Outcome(NamedTuple):
    seed: int
    is_corrupted: bool
    has_order: bool  # by the plain search, with no bound
    passes: bool  # the whole check
    passes_fast: bool  # its fast part alone
    has_gap: bool  # which then says that it could not judge all


def compare(seed):
    """None where the search has nothing to say: a fault of form, or a stream from before."""
    history, is_corrupted = history_of(seed)
    checker = Checker(history, Declared())
    calls = checker.context.calls
    by_path = {call.path: [each for each in calls if each.path == call.path] for call in calls}
    families = [[c for c in calls if c.path in family] for family in settling.families(by_path)]
    if is_corrupted and not all(settling.starts_empty(family, by_path) for family in families):
        return None
    if is_corrupted and is_misshapen(calls):
        return None
    has_order = isinstance(search(calls, checker.context), Found)
    fast = Checker(history, Declared()).judge()
    passes, has_gap = (
        not check(history).violations,
        any(gap in fast.skipped for gap in gaps.SEARCHABLE),
    )
    return Outcome(seed, is_corrupted, has_order, passes, not fast.violations, has_gap)


def is_misshapen(calls):
    if any(call.status == 409 and call.method not in ("PUT", "POST") for call in calls):
        return True
    if any(call.status == 400 and call.method == "PUT" and not call.source for call in calls):
        return True
    return any(form.check_form(calls, form.Known(None, set()), Declared(), Tally())) or any(
        call.asked_offset == "now" and not call.live and re.search(rb"\d", call.exchange.reply)
        for call in calls
    )


def outcomes(histories, first_seed=0):
    return list(islice(filter(None, map(compare, count(first_seed))), histories))


def disagreements(results):
    return {
        "the search refuses a legal history": [
            r.seed for r in results if not r.is_corrupted and not r.has_order
        ],
        "the check refuses what has an order": [
            r.seed for r in results if r.has_order and not r.passes
        ],
        "the check passes what has no order": [
            r.seed for r in results if r.passes and not r.has_order
        ],
    }


if __name__ == "__main__":
    results = outcomes(*map(int, sys.argv[1:]))
    kinds = Counter((r.is_corrupted, r.has_order) for r in results)
    print(f"{kinds[False, True]:,} legal, {kinds[True, True]:,} corrupted and still legal")
    missed = [r for r in results if r.passes_fast and not r.has_order]
    silent = [r.seed for r in missed if not r.has_gap]
    print(
        f"{kinds[True, False]:,} with no order, of which the fast part alone passes {len(missed):,}"
    )
    print(f"  and {len(silent):,} of those with no gap: {silent[:12]}")
    for what, seeds in disagreements(results).items():
        print(f"{what}: {len(seeds)} {seeds[:12]}")
    sys.exit(any(disagreements(results).values()))
