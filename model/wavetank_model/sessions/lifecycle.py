"""Checking how the slots of a session end: what follows a DELETE (a tombstone) or a cancel."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from wavetank_model.sessions import gaps
from wavetank_model.sessions.invariants import CANCEL_IS_FINAL
from wavetank_model.sessions.manifest import manifest_in
from wavetank_model.sessions.route import Branch, Route, may_have_acted
from wavetank_model.streams import invariants as rules
from wavetank_model.streams.calls import Call, is_true
from wavetank_model.streams.history import Consumed
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Contrast, Invariant, Violation


class Sighting(NamedTuple):
    """What a HEAD, a read at the tail or a manifest said of a slot."""

    call: Call
    closed: bool
    cancelled: bool
    deleted: bool


def sightings(branch: Branch, slot: str, tally: Tally) -> list[Sighting]:
    found = []
    for call in branch.to(slot):
        reply, is_read = call.reply_headers, call.method in ("GET", "HEAD") and call.succeeded
        if call.status == 410 or (call.method == "DELETE" and call.succeeded):
            found.append(Sighting(call, False, False, deleted=True))
        elif is_read and (call.method == "HEAD" or is_true(reply, "stream-up-to-date")):
            found.append(
                Sighting(call, call.says_closed, is_true(reply, "stream-cancelled"), False)
            )
    for call in branch.to(""):
        if (entries := manifest_in(call)) is None:
            tally.skip(gaps.UNREADABLE_MANIFEST, call)
        found += [
            Sighting(call, entry.closed, entry.cancelled, entry.deleted)
            for entry in entries or ()
            if entry.name == slot
        ]
    return sorted(found, key=lambda each: each.call.end)


def check_tombstone(branch: Branch, slot: str, tally: Tally) -> Iterator[Violation]:
    seen, path = sightings(branch, slot, tally), branch.slot_path(slot)
    gone = next((each.call for each in seen if each.deleted), None)
    if gone is None:
        return
    if not any(call.start < gone.end for call in branch.deletions(slot)):
        headline = f"{path} is deleted, though nobody asked."
        yield _broken(rules.NO_LOST_MESSAGE, headline, "the stream to be there", "deleted", gone)
    alive = [call for call in branch.to(slot) if call.succeeded]
    later = {call for call in alive + [each.call for each in seen] if call.start > gone.end}
    tally.count(rules.DELETE_IS_FINAL, len(later))
    for call in alive + [each.call for each in seen if not each.deleted]:
        if call.start > gone.end:
            headline, due = f"{path} is back after it was deleted.", f"deleted, as after {gone}"
            yield _broken(rules.DELETE_IS_FINAL, headline, due, "there again", gone, call)


def check_outcome(
    route: Route, branch: Branch, slot: str, reads: list[Consumed], tally: Tally
) -> Iterator[Violation]:
    seen, path = sightings(branch, slot, tally), branch.slot_path(slot)
    cancels = [call for call in branch.to("") if call.method == "DELETE" and call.succeeded]
    cancelled_at = min((call.end for call in cancels), default=math.inf)
    tally.count(CANCEL_IS_FINAL, sum(s.cancelled or s.call.start > cancelled_at for s in seen))
    cancelled = next((each.call for each in seen if each.cancelled), None)
    clean = next((each.call for each in seen if each.closed and not each.cancelled), None)
    if cancelled and clean:
        headline = f"{path} is both cancelled and cleanly closed."
        if clean.end < cancelled.end:
            due, got, calls = f"closed, as for {clean}", "cancelled", (clean, cancelled)
        else:
            due, got, calls = f"cancelled, as for {cancelled}", "closed", (cancelled, clean)
        yield _broken(CANCEL_IS_FINAL, headline, due, got, *calls)
    if cancelled and not branch.deletions("", route.inbox, route.outbox):
        headline = f"{path} is cancelled, though nobody asked."
        yield _broken(CANCEL_IS_FINAL, headline, "open or closed", "cancelled", cancelled)
    for cancel in cancels:
        for each in seen:
            if each.call.start > cancel.end and not (each.closed or each.deleted):
                headline, due = f"{path} is open after a cancel.", f"cancelled, after {cancel}"
                yield _broken(CANCEL_IS_FINAL, headline, due, "open", cancel, each.call)
    inputs = (call for kin in branch.kin for call in kin.to(route.inbox))
    was_closed = any(call.closes and may_have_acted(call) for call in inputs)
    # An input that had ended cleanly before any cancel did end so, whatever is said of it later.
    of_input = sightings(branch, route.inbox, tally)
    first_cancel = min((call.start for call in branch.deletions("", *branch.slots)), default=0)
    if not any(s.closed and not s.cancelled and s.call.end < first_cancel for s in of_input):
        was_closed &= not any(each.cancelled for each in of_input)
    if clean and not was_closed:
        headline, due = f"{path} ends cleanly, and its input did not.", "open or cancelled"
        earlier = [call for call in cancels if call.start < clean.end]
        yield _broken(rules.TRUE_EOF, headline, due, "closed", *earlier[:1], clean)
    for read in reads:
        if read.path == path and read.ending == "end" and cancelled:
            evidence = Contrast(
                f"an error, as {cancelled} says cancelled", f"{read.name} ended cleanly"
            )
            headline = "A reader takes a cancelled stream for a finished one."
            yield rules.TRUE_EOF.broken(
                read.end, headline, evidence, *(call.name for call in cancels[:1]), read.name
            )


def _broken(rule: Invariant, headline: str, due: str, got: str, *calls: Call) -> Violation:
    """The last call says `got` of a slot."""
    time, evidence = max(call.end for call in calls), Contrast(due, f"{got}, says {calls[-1]}")
    return rule.broken(time, headline, evidence, *(call.name for call in calls))
