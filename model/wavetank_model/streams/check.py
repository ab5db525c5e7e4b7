"""From a history to its violations."""

import gc
from collections import defaultdict
from collections.abc import Iterable

from wavetank_model.streams import causes, clients, gaps
from wavetank_model.streams import invariants as rules
from wavetank_model.streams.calls import Call, media_type, number
from wavetank_model.streams.content import Content
from wavetank_model.streams.diagnosis import Context, Contradiction, Undecided
from wavetank_model.streams.existence import Existence
from wavetank_model.streams.form import check_form
from wavetank_model.streams.history import (
    Consumed,
    Declared,
    Exchange,
    Outage,
    StreamOperation,
    Written,
)
from wavetank_model.streams.inventions import check_inventions
from wavetank_model.streams.lives import Life, Lives
from wavetank_model.streams.order import Order
from wavetank_model.streams.tally import Tally
from wavetank_model.streams.timeline import Timeline
from wavetank_model.streams.values import SEPARATOR
from wavetank_model.verdict import Violation


def check(history: Iterable[StreamOperation], declared: Declared | None = None) -> Tally:
    # Nearly all that a check makes lives to its end, and collections would make it quadratic.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return Checker(list(history), declared or Declared()).judge()
    finally:
        if was_collecting:
            gc.enable()


class Checker:
    def __init__(self, history: list[StreamOperation], declared: Declared) -> None:
        every = sorted(
            (Call(each) for each in history if isinstance(each, Exchange)),
            key=lambda call: call.exchange.start,
        )
        self._every = every
        self.context = Context(declared, [c for c in every if c.exchange.outcome != "fail"])
        self._library = [each for each in history if isinstance(each, Written | Consumed)]
        by_path: defaultdict[str, list[Call]] = defaultdict(list)
        self._by_name: defaultdict[str, list[Call]] = defaultdict(list)
        for call in self.context.calls:
            by_path[call.path].append(call)
            self._by_name[call.name].append(call)
        outages = [each for each in history if isinstance(each, Outage)]
        self._tally = tally = self.context.tally
        self._by_path = by_path
        self.paths = {
            path: Existence(calls, outages, declared, tally) for path, calls in by_path.items()
        }
        self._link_forks()
        self.lives = {
            path: Lives(calls, self.paths[path].removable_from) for path, calls in by_path.items()
        }
        self._contents: dict[Life, Content | gaps.Gap] = {}

    def judge(self) -> Tally:
        violations, tally = self.context.violations, self._tally
        violations += clients.check_requests(self._every, tally)
        violations += check_form((c for c in self._every if self._is_stream(c.path)), tally)
        violations += causes.check_refusals(self._every, self.context)
        library = self._library_by_life()
        for path, existence in self.paths.items():
            lives = self.lives[path]
            violations += (found := list(existence.violations()))
            for life in lives.all:
                content = gaps.AFTER_VIOLATION if found else self._recover(life)
                if isinstance(content, Content):
                    self._judge_life(content, library[life])
                else:
                    self._skip_life(content, life, library[life])
            if found:
                tally.skip(gaps.AFTER_VIOLATION, *lives.strays)
            else:
                self._judge_strays(path)
        if self.context.declared.faultless and not violations:
            violations += causes.check_errors(self._library, self._every, tally)
        tally.conclude(violations)
        return tally

    def content_of(self, life: Life) -> Content | None:
        """None if it is not known, or contradicts itself."""
        content = self._recover(life)
        return content if isinstance(content, Content) else None

    def _recover(self, life: Life) -> Content | gaps.Gap:
        if life not in self._contents:
            self._contents[life] = gaps.UNKNOWN_SOURCE  # ends a cycle of forks
            try:
                content = self._begin(life)
                if isinstance(content, Content):
                    content.recover()
            except Contradiction as contradiction:
                self.context.violations.append(contradiction.violation)
                content = gaps.AFTER_VIOLATION
            except Undecided as undecided:
                self._tally.undecided.append(str(undecided))
                content = gaps.ALIKE_APPENDS
            self._contents[life] = content
        return self._contents[life]

    def _library_by_life(self) -> defaultdict[Life, list[Written | Consumed]]:
        by_life: defaultdict[Life, list[Written | Consumed]] = defaultdict(list)
        for each in self._library:
            if each.outcome != "ok" or each.path not in self.lives:
                continue
            lives = self.lives[each.path]
            if life := lives.met(each.start, each.end):
                by_life[life].append(each)
            elif gap := lives.why_unmet(each.start, each.end):
                self._tally.skip(gap, each)
        return by_life

    def _judge_strays(self, path: str) -> None:
        """Of an answer that met no known life, only the data can be held against the writes."""
        lives = self.lives[path]
        for call in lives.strays:
            if gap := lives.why_unmet(call.start, call.end):
                self._tally.skip(gap, call)
            elif call.method != "PUT" or call.succeeded:  # a fork's 409 is about its source
                self._tally.skip(gaps.NO_CREATION, call)
        if not self.context.declared.drops_old_data:
            self.context.violations += check_inventions(lives.strays, self._by_path[path])

    def _is_stream(self, path: str) -> bool:
        return path in self.paths and bool(self.paths[path].creations)

    def _judge_life(self, content: Content, library: list[Written | Consumed]) -> None:
        violations, path = self.context.violations, content.birth.path
        at_tail = [
            put
            for put, _ in self.paths[path].forks
            if any(life.births == [put] and life.first_offset for life in self.lives[put.path].all)
            if _is_cut_at_tail(put) and self.lives[path].met(put.start, put.end) is content.life
        ]
        content.count()
        try:
            timeline = Timeline(content)
            before = len(violations)
            violations += timeline.violations()
            violations += Order(timeline, at_tail).violations()
            # A library is not to blame for what the server told it.
            if len(violations) > before:
                self._tally.skip(gaps.AFTER_VIOLATION, *library)
                return
            for each in library:
                if isinstance(each, Written):
                    violations += clients.check_written(each, content)
                else:
                    violations += self._judge_read(each, timeline)
        except Contradiction as contradiction:
            violations.append(contradiction.violation)
            self._skip_life(gaps.AFTER_VIOLATION, content.life, library)
        except Undecided as undecided:
            self._tally.undecided.append(str(undecided))
            self._skip_life(gaps.ALIKE_APPENDS, content.life, library)

    def _judge_read(self, read: Consumed, timeline: Timeline) -> Iterable[Violation]:
        requests = [
            call
            for call in self._by_name[read.name]
            if call.path == read.path and read.start <= call.exchange.start <= read.end
        ]
        is_first_life = timeline.content.life is self.lives[read.path].all[0]
        if not is_first_life and any(call.cached for call in requests):
            self._tally.skip(gaps.CACHED_LIFE, read)
            return ()
        return clients.check_consumed(read, requests, timeline)

    def _skip_life(self, gap: gaps.Gap, life: Life, library: list[Written | Consumed]) -> None:
        self._tally.skip(gap, *(call for call in life.calls if call.shows_state), *library)

    def _link_forks(self) -> None:
        forks = [
            (put, fork, self.paths[put.source])
            for fork in self.paths.values()
            for put in fork.creations
            if put.source in self.paths
        ]
        for put, fork, source in forks:
            source.forks.append((put, fork))
        for put in self.context.calls:
            if put.method == "PUT" and put.source in self.paths:
                self.paths[put.source].fork_requests.append(put)
                self.paths[put.path].sources[put.source] = self.paths[put.source]
        settled = False
        while not settled:  # a fork may inherit its source's expiry, down any chain
            settled = all(fork.inherit(source) for _, fork, source in forks)

    def _begin(self, life: Life) -> Content | gaps.Gap:
        """The stream as its PUT made it, or why that is not known."""
        birth, *others = life.births
        for put in others:
            if (put.body, put.headers) != (birth.body, birth.headers):
                return gaps.UNLIKE_PUTS
        media = birth.media or media_type(birth.reply_headers.get("content-type", ""))
        inherited: bytes | None = b""
        if birth.source:
            if (source := self._source_of(birth)) is None:
                return gaps.UNKNOWN_SOURCE
            inherited = self._inherited(life, source)
            if birth.media and birth.media != source.media:
                headline = f"{birth.path} is a fork with another content type than its source."
                violation = rules.LINEARIZABLE.broken(birth.end, headline, str(birth), birth.name)
                if birth.status:
                    raise Contradiction(violation)
                return gaps.UNKNOWN_TYPE
            media = source.media
        own = self.context.payload(birth.body, media == "application/json")
        if inherited is None:
            return gaps.UNKNOWN_SOURCE
        if own is None or not media:
            return gaps.UNKNOWN_TYPE
        return Content(life, media, inherited + own, len(inherited), self.context)

    def _source_of(self, fork: Call) -> Content | None:
        lives = self.lives.get(fork.source or "")
        if lives is None:
            return None
        only = lives.all[0] if len(lives.all) == 1 and not fork.status else None
        life = only if only and only.alone_until == fork.end else lives.met(fork.start, fork.end)
        return self.content_of(life) if life else None

    def _inherited(self, life: Life, source: Content) -> bytes | None:
        fork = life.births[0]
        offset = fork.headers.get("stream-fork-offset")
        cut = source.index_of(life.first_offset if _is_cut_at_tail(fork) else offset)
        if cut is None:
            return None
        sub_offset = number(fork.headers, "stream-fork-sub-offset") or 0
        for _ in range(sub_offset if source.is_json else 0):
            if not (cut := source.data.find(SEPARATOR, cut) + 1):
                return None
        cut += 0 if source.is_json else sub_offset
        return bytes(source.data[:cut]) if cut <= source.exact_end else None


def _is_cut_at_tail(fork: Call) -> bool:
    """Whether a fork took all of its source, so that its answer gives the source's tail."""
    return fork.status == 201 and not fork.body and "stream-fork-offset" not in fork.headers
