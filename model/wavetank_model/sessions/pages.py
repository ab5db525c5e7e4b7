"""Judging the reads that the model of streams cannot place.

No client sees the offsets of an agent's appends. But each item of a slot is unique, so the items
of a page say where it lies.
"""

from collections.abc import Iterator, Sequence

from wavetank_model.sessions.route import messages
from wavetank_model.streams import gaps
from wavetank_model.streams.calls import NOW, START, Call, Span
from wavetank_model.streams.history import Consumed
from wavetank_model.streams.invariants import GAPLESS_READ, TRUE_EOF
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Contrast, Violation, differing, first_difference

_UNPLACED = (gaps.UNPLACED_READ, gaps.READ_AHEAD)


def items_in(span: Span) -> list[object]:
    return [item for part in span.parts for item in messages(part) or ()]


class Pages:
    """`known` is how the slot begins, and `calls` are the requests to it."""

    def __init__(self, known: Sequence[object], calls: list[Call], tally: Tally) -> None:
        self.places = {START: 0}  # the number of items before each offset
        self.violations: list[Violation] = []
        self._known = known
        reads = [call for call in calls if not tally.has_skipped([gaps.FOREIGN_OFFSET], call)]
        waiting = [span for call in reads for span in call.spans if not span.is_cut]
        while waiting:
            left = [span for span in waiting if not self._place(span)]
            if len(left) == len(waiting):
                break
            waiting = left
        unplaced = {span.call for span in waiting if items_in(span)}
        for call in reads:
            if call not in unplaced and tally.withdraw(_UNPLACED, call):
                tally.count(GAPLESS_READ)

    def _place(self, span: Span) -> bool:
        """Returns whether the page was judged."""
        seen, known = items_in(span), self._known
        start = self._start_of(span, seen)
        if start is None or start + len(seen) > len(known):
            return False
        ends = {span.until: start + len(seen)} | ({} if span.after == NOW else {span.after: start})
        is_placed = all(self.places.setdefault(key, at) == at for key, at in ends.items())
        if start < 0 or not is_placed or known[start : start + len(seen)] != seen:
            call, due = span.call, known[max(start, 0) :]
            note = f"the page goes from {span.after} to {span.until}"
            end = self.places[span.until] - max(start, 0)
            evidence = differing(due[: end if end >= 0 else len(seen)], seen, note)
            headline = f"A page of {call.path} is not what lies between its offsets."
            self.violations.append(GAPLESS_READ.broken(span.end, headline, evidence, call.name))
        return True

    def _start_of(self, span: Span, seen: list[object]) -> int | None:
        if span.after in self.places:
            return self.places[span.after]
        if span.until in self.places:
            return self.places[span.until] - len(seen)
        # An append that the network duplicated is there twice.
        is_unique = seen and self._known.count(seen[0]) == 1
        return self._known.index(seen[0]) if is_unique else None


def check_reader(read: Consumed, calls: list[Call], tally: Tally) -> Iterator[Violation]:
    """Checks that a library's reader gave what its own requests brought.

    Those requests are judged apart.
    """
    own = [c for c in calls if c.name == read.name and read.start <= c.exchange.start <= read.end]
    spans = [span for call in own for span in call.spans]
    given: list[object] = []
    counts = {read.offset: 0}  # of the items that it had been sent, at each offset
    for span in spans:
        if span.after not in counts:
            return
        start, items = counts[span.after], items_in(span)
        given[start : start + len(items)] = items
        if not span.is_cut:
            counts[span.until] = start + len(items)
    if read.ending == "caught-up" or not tally.withdraw(_UNPLACED, read):
        return
    tally.count(GAPLESS_READ)
    seen = messages(read.data) or []
    at = first_difference(given, seen)
    evidence = differing(given, seen, f"the first is what the server sent to {read.name}")
    if at < len(seen):
        headline = "A reader gives other items than it was sent."
        yield GAPLESS_READ.broken(read.end, headline, evidence, read.name)
    elif counts.get(read.checkpoint or "", 0) > at:
        headline = "A reader's checkpoint has passed data that it never gave."
        yield GAPLESS_READ.broken(read.end, headline, evidence, read.name)
    elif read.ending == "end" and (at < len(given) or not any(span.closed for span in spans)):
        headline = "A reader ends cleanly before the stream does."
        if at == len(given):
            evidence = Contrast(f"{read.name} to go on, as no answer said closed", "a clean end")
        yield TRUE_EOF.broken(read.end, headline, evidence, read.name)
