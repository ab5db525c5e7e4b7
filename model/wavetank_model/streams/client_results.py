"""Judging what the calls of one reader, writer or handle gave, by what its stream held.

Each function counts its cases in `judged`, by invariant.
"""

import json
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from wavetank_model.streams import client_rules as rules
from wavetank_model.streams.dialogue import Dialogue, Heard, Use
from wavetank_model.streams.values import show_bytes
from wavetank_model.verdict import Contrast, Rule, Violation, first_difference, quote

_SURE_BYTES = 6  # so many bytes from another place of the stream are no accident
_spell = json.JSONEncoder(sort_keys=True).encode


def violations(dialogue: Dialogue, judged: Counter[str]) -> Iterator[Violation]:
    """Yields a violation for data that is lost, repeated or changed, and for untrue results."""
    results = _Results(dialogue, judged)
    for use in dialogue.uses:
        if use.due:  # it was meant to fail, and Golem's contract says how
            continue
        if use.method in ("reader", "catch_up"):
            yield from results.of_read(use)
        elif use.method in ("create", "head", "delete"):
            yield from results.of_handle(use)
        else:
            yield from results.of_write(use)
    if any(use.method == "append" for use in dialogue.uses):
        yield from results.of_all_writes()


def failures(dialogue: Dialogue, judged: Counter[str]) -> Iterator[Violation]:
    """Yields a violation for each call that never ends, or that fails with no cause."""
    results = _Results(dialogue, judged)
    has_failed = False  # after which a writer may refuse any call
    for use in dialogue.uses:
        yield from results.of_ending(use, has_failed)
        has_failed |= use.kind is not None


class _Results:
    def __init__(self, dialogue: Dialogue, judged: Counter[str]) -> None:
        self._dialogue, self._judged = dialogue, judged

    @cached_property
    def _content(self) -> list[Any]:
        return self._keys(self._dialogue.content)

    def of_read(self, use: Use) -> Iterator[Violation]:
        dialogue, given = self._dialogue, self._keys(use.items)
        # From `now`, the try that counts is the one that fits best.
        start = max(
            dialogue.starts or [len(self._content)],
            key=lambda each: (first_difference(self._content[each:], given), each),
        )
        reached = start + len(given)
        if given:
            self._count(rules.GIVES_EACH_ONCE, rules.KEEPS_VALUES)
        if self._content[start:reached] != given:
            yield self._wrong_item(use, start, given)
            return
        if use.has_returned:
            yield from self._check_clean_end(use, reached)
        if (passed := dialogue.positions.get(use.result, 0)) > reached:
            headline = "A reader's checkpoint has passed data that it never gave."
            got = f"resuming at {quote(use.result)} would skip {self._show(reached, passed)}"
            evidence = Contrast("a checkpoint just after the last item that it gave", got)
            yield self._broken(rules.DRAINS_FIRST, use, headline, evidence)

    def of_write(self, use: Use) -> Iterator[Violation]:
        places = _places(self._keys(use.items), self._content)
        if use.items:
            self._count(rules.WRITES_EACH_ONCE)
        if len(places) > 1:
            evidence = Contrast(
                f"{self._shown(use.items)} in the stream once", f"it is there {len(places)} times"
            )
            yield self._broken(rules.WRITES_EACH_ONCE, use, "An append is repeated.", evidence)
        if not use.has_returned:
            return
        if use.items:
            self._count(rules.RETURNS_WHEN_WRITTEN)
            is_late = bool(places) and places[0] + len(use.items) > use.after.length
            # Where the stream holds something strange, that is the likelier cause.
            if is_late or (not places and self._stranger() is None):
                headline = "An append was acknowledged, and is not in the stream."
                evidence = Contrast(
                    f"{self._shown(use.items)} in the stream, as {use.method} returned",
                    f"the stream holds {self._show(0, use.after.length)}",
                    self._last_answer(use),
                )
                yield self._broken(rules.RETURNS_WHEN_WRITTEN, use, headline, evidence)
        if use.closes:
            self._count(rules.RETURNS_WHEN_CLOSED)
            if not use.after.closed:
                headline = "A close was acknowledged, and the stream is open."
                expected = f"a closed stream, as {use.method} returned"
                evidence = Contrast(expected, "an open stream", self._last_answer(use))
                yield self._broken(rules.RETURNS_WHEN_CLOSED, use, headline, evidence)

    def of_all_writes(self) -> Iterator[Violation]:
        if self._content:
            self._count(rules.WRITES_AS_GIVEN)
        if (at := self._stranger()) is not None:
            headline = "The stream holds something that its writer was not given."
            calls = [use for use in self._dialogue.uses if use.items]
            torn = [use for use in calls if not _places(self._keys(use.items), self._content)]
            expected = self._shown(torn[0].items) if torn else "nothing more"
            evidence = Contrast(expected, self._show(at, len(self._content)))
            yield self._broken(rules.WRITES_AS_GIVEN, self._dialogue.uses[-1], headline, evidence)

    def of_handle(self, use: Use) -> Iterator[Violation]:
        if not use.has_returned:
            return
        self._count(rules.REPORTS_HEAD)
        state = use.after
        if use.method == "delete" and state.exists:
            headline = "A delete returns, and the stream is still there."
            evidence = Contrast("no stream", "it still exists", self._last_answer(use))
            yield self._broken(rules.DELETES_AS_ASKED, use, headline, evidence)
        elif use.method == "create":
            if problem := self._unlike_asked(use):
                headline = "A create returns, and the stream is not as asked."
                yield self._broken(rules.CREATES_AS_ASKED, use, headline, problem)
        elif use.method == "head":
            stated = {"offset": state.tail, "closed": state.closed} if state.exists else None
            if stated is None or use.result is None:
                is_true = stated == use.result
            else:
                is_true = all(use.result.get(key, value) == value for key, value in stated.items())
            if not is_true:
                evidence = Contrast(f"{quote(stated)}, as the server said", quote(use.result))
                yield self._broken(rules.REPORTS_HEAD, use, "A head is untrue.", evidence)

    def of_ending(self, use: Use, is_excused: bool) -> Iterator[Violation]:
        self._count(rules.CALLS_END)
        if use.is_stuck:
            sent = len(self._dialogue.during(use))
            got = f"it still waits, after request {sent}"
            evidence = Contrast(f"{use.method} to end", got, self._last_answer(use))
            yield self._broken(rules.CALLS_END, use, "A call never ends.", evidence)
        elif not is_excused and not self._may_fail(use):
            self._count(rules.TAKES_LEGAL_ANSWERS)
            if use.kind is not None:
                got = f"it raises {use.error[:160]}"
                evidence = Contrast(f"{use.method} to succeed", got, self._last_answer(use))
                headline = "A client fails, though nothing went wrong."
                yield self._broken(self._untaken(), use, headline, evidence)

    def _may_fail(self, use: Use) -> bool:
        dialogue = self._dialogue
        if use.due or use.may_fail or dialogue.has_trouble or dialogue.met_fault:
            return True
        # Without a tuple, nothing orders the requests that are under way at once.
        return any(
            each.status == 409 and "producer-id" not in each.headers and not use.is_alone
            for each in dialogue.requests
        )

    def _untaken(self) -> Rule:
        """A narrower rule is cited only where nothing else was unusual."""
        quirks, requests = set(self._dialogue.quirks), self._dialogue.requests
        if requests and quirks <= {"many-lines"}:
            last = requests[-1]
            if last.is_base64 and any(len(event.lines) > 1 for event in last.events()):
                return rules.JOINS_BASE64
            if not quirks and last.parameter("live") and _closes_without_cursor(last):
                return rules.NEEDS_NO_LAST_CURSOR
        return rules.TAKES_LEGAL_ANSWERS

    def _check_clean_end(self, use: Use, reached: int) -> Iterator[Violation]:
        requests, last = self._dialogue.requests, self._last_answer(use)
        if use.method == "catch_up":
            if requests and not any(each.succeeded for each in requests) and not use.after.exists:
                return  # a stream that has gone holds nothing
            self._count(rules.READS_EVERY_PAGE)
            if reached < use.before.length:
                evidence = self._cut_short(reached, use.before.length).noting(last)
                headline = "A catch-up read ends before the data does."
                yield self._broken(rules.READS_EVERY_PAGE, use, headline, evidence)
            return
        self._count(rules.ENDS_WHEN_CLOSED)
        if use.after.closed and reached == use.after.length:
            return
        rule = rules.ENDS_WHEN_CLOSED
        if requests and requests[-1].reply_headers.get("stream-closed") == "false":
            rule, last = rules.ONLY_TRUE_CLOSES, "its last answer had Stream-Closed: false"
        evidence = Contrast("the reader to go on, as the stream was open", "a clean end")
        if reached < use.after.length:
            evidence = self._cut_short(reached, use.after.length)
        headline = "A reader ends cleanly before the stream does."
        yield self._broken(rule, use, headline, evidence.noting(last))

    def _cut_short(self, reached: int, due: int) -> Contrast:
        """The reader has ended at the position `reached`, and had to go on until `due`."""
        missed = self._show(reached, due)
        return Contrast(f"{missed} before the end", "the end, without that")

    def _wrong_item(self, use: Use, start: int, given: list[Any]) -> Violation:
        at = first_difference(self._content[start:], given)
        first = max(0, at - (1 if self._dialogue.is_json else _SURE_BYTES))
        expected = self._show(start + first, use.after.length)
        evidence = Contrast(expected, self._shown(use.items[first:]))
        if self._gave_base64(use):
            return self._broken(rules.DECODES_BASE64, use, "A reader gives base64.", evidence)
        if self._is_from_elsewhere(start, at, given):
            headline = "A reader skips or repeats data."
            if self._dialogue.is_json and given[at] in self._content[start + at :]:
                headline = "A reader skips data."
            elif self._dialogue.is_json and given[at] in given[:at]:
                headline = "A reader gets data twice."
            return self._broken(rules.GIVES_EACH_ONCE, use, headline, evidence)
        return self._broken(rules.KEEPS_VALUES, use, "A reader changes data.", evidence)

    def _gave_base64(self, use: Use) -> bool:
        encoded = (each for each in self._dialogue.requests if each.is_base64)
        events = (event for each in encoded for event in each.events() if event.name == b"data")
        lines = (line for event in events for line in event.lines if len(line) >= 4)
        return any(line in bytes(use.items) for line in lines)

    def _is_from_elsewhere(self, start: int, at: int, given: list[Any]) -> bool:
        """Whether the wrong part of `given` is what the stream holds at another place."""
        if self._dialogue.is_json:
            return given[at] in self._content
        edges = {start, *self._dialogue.positions.values()}
        edge = max(each for each in edges if each <= start + at)
        parts = [given[first : at + _SURE_BYTES] for first in (edge - start, at)]
        return any(self._content[each:][: len(part)] == part for each in edges for part in parts)

    def _stranger(self) -> int | None:
        """The first position whose item is not of a whole append."""
        appends = [self._keys(use.items) for use in self._dialogue.uses if use.items]
        at = 0
        while at < len(self._content):
            fitting = [len(each) for each in appends if self._content[at : at + len(each)] == each]
            if not fitting:
                return at
            at += max(fitting)
        return None

    def _unlike_asked(self, use: Use) -> Contrast | None:
        state, ttl = use.after, None if use.ttl is None else str(use.ttl)
        asked_type = self._dialogue.content_type
        if not state.exists:
            return Contrast("a stream", "it does not exist", self._last_answer(use))
        if state.content_type != asked_type:
            return Contrast(asked_type, state.content_type, self._last_answer(use))
        if state.ttl != ttl:
            return Contrast(f"Stream-TTL: {ttl or 'none'}", f"Stream-TTL: {state.ttl or 'none'}")
        if not use.before.exists and self._content[: state.length] != self._keys(use.items):
            return Contrast(self._shown(use.items), self._show(0, state.length))
        return None

    def _keys(self, items: list[Any]) -> list[Any]:
        """Returns items in comparable form. JSON becomes text, as Python takes `False` for `0`."""
        if not self._dialogue.is_json:
            return items
        return list(map(_spell, items))

    def _show(self, start: int, end: int) -> str:
        return self._shown(self._dialogue.content[start:end])

    def _shown(self, items: list[Any]) -> str:
        if not items:
            return "nothing"
        if not self._dialogue.is_json:
            return show_bytes(bytes(items[:200]))
        more = ", …" if items[3:] else ""
        return f"[{', '.join(map(quote, items[:3]))}{more}]"

    def _last_answer(self, use: Use) -> str:
        answers = [each for each in self._dialogue.requests if each.status and each.start < use.end]
        if not answers:
            return "it got no answer"
        last = answers[-1]
        if last.is_event_stream:
            return f"its last answer was events, ending in {bytes(last.reply[-40:])!r}"
        if last.method == "GET" and last.succeeded and not last.says("stream-up-to-date"):
            return "its last answer lacked Stream-Up-To-Date"
        closed = last.reply_headers.get("stream-closed")
        flag = f" with Stream-Closed: {closed}" if closed else ""
        return f"its last answer was a {last.status}{flag}"

    def _count(self, *judged: Rule) -> None:
        self._judged.update(rule.invariant.name for rule in judged)

    def _broken(self, rule: Rule, use: Use, headline: str, evidence: Contrast) -> Violation:
        return rule.broken(use.end, headline, evidence, use.name)


def _places(part: list[Any], whole: list[Any]) -> list[int]:
    firsts = (at for at, item in enumerate(whole) if part and item == part[0])
    return [at for at in firsts if whole[at : at + len(part)] == part]


def _closes_without_cursor(request: Heard) -> bool:
    return any(each.closed and each.cursor is None for each in request.checkpoints())
