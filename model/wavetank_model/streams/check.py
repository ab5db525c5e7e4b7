"""The entry point of the stream checks: it takes what clients saw, and finds the broken rules.

The package's `__init__.py` says how the other modules share the work.
"""

import gc
import math
from collections import defaultdict
from collections.abc import Iterable

from wavetank_model.streams import caching, causes, clients, gaps, rules, settling, timing
from wavetank_model.streams.calls import JSON, START, Call, media_type
from wavetank_model.streams.content import Content
from wavetank_model.streams.context import Context, Contradiction, Undecided
from wavetank_model.streams.existence import Existence
from wavetank_model.streams.expiry import Outages
from wavetank_model.streams.form import Known, check_flawed, check_form
from wavetank_model.streams.grammar import is_ordinary
from wavetank_model.streams.history import (
    Consumed,
    Declared,
    Exchange,
    Outage,
    StreamOperation,
    Written,
)
from wavetank_model.streams.lives import Life, Lives
from wavetank_model.streams.order import Order
from wavetank_model.streams.refusals import check_stream_refusals
from wavetank_model.streams.spec import is_cut_at_tail, sub_offset
from wavetank_model.streams.tally import Tally
from wavetank_model.streams.timeline import Timeline
from wavetank_model.streams.values import SEPARATOR, show_bytes
from wavetank_model.verdict import Contrast, Violation


def check(history: Iterable[StreamOperation], declared: Declared | None = None) -> Tally:
    # Nearly all that a check makes lives to its end, and collections would make it quadratic.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return Checker(list(history), declared or Declared()).judge(with_search=True)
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
        outages = [each for each in history if isinstance(each, Outage)]
        sent = [call for call in every if call.exchange.outcome != "fail"]
        caching.date_cached_copies(sent)
        self.context = Context(declared, sent, Outages(outages))
        self._library = [each for each in history if isinstance(each, Written | Consumed)]
        by_path: defaultdict[str, list[Call]] = defaultdict(list)
        self._by_name: defaultdict[str, list[Call]] = defaultdict(list)
        for call in self.context.calls:
            by_path[call.path].append(call)
            self._by_name[call.name].append(call)
        self._tally = tally = self.context.tally
        self._by_path = dict(by_path)
        self.paths = {
            path: Existence(calls, outages, declared, tally) for path, calls in by_path.items()
        }
        self._link_forks()
        self.lives = {
            path: Lives(calls, self.paths[path].removable_from) for path, calls in by_path.items()
        }
        self._contents: dict[Life, Content | gaps.Gap] = {}
        self._undecided: dict[str, str] = {}  # why, by path

    def judge(self, with_search: bool = False) -> Tally:
        """Runs the checks on the history, and returns their tally.

        `with_search` hands what the fast check leaves open to the search. A history that was
        restated from another protocol's is too loose for the search.
        """
        violations, tally = self.context.violations, self._tally
        violations += clients.check_requests(self._every, tally)
        library = self._library_by_life()
        for family in settling.families(self._by_path):
            before = len(violations)
            for path in family:
                self._judge_path(path, library)
            if with_search and len(violations) == before:
                self._search(family)
            for path in family:
                self._judge_form(path)
        if self.context.declared.faultless and not violations:
            violations += causes.check_errors(self._library, self._every, tally)
        tally.undecided += self._undecided.values()
        tally.conclude(violations)
        return tally

    def _judge_form(self, path: str) -> None:
        context, calls, tally = self.context, self._by_path[path], self._tally
        existence = self.paths[path]
        known = Known(self._media_of(path) if existence.creations else None, existence.expiries)
        if any(call.method == "PUT" for call in calls):
            context.violations += check_flawed(calls, known, context.declared, tally)
        if not existence.creations:
            return  # it need not be a stream
        context.violations += check_form(calls, known, context.declared, tally)
        context.violations += caching.check_caching(
            calls, context.declared, context.outages.first_at, tally
        )

    def _media_of(self, path: str) -> str | None:
        """The content type of every stream that was ever at a path, if they share one."""
        existence = self.paths[path]
        if any(
            call.succeeded and call.end < existence.creations[0].start for call in existence.calls
        ):
            return None  # a stream from before the history
        medias = set()
        for put in existence.creations:
            source = self.paths.get(put.source or "")
            medias.add(put.media)
            if source and not put.media:
                medias.remove("")
                medias.update(each.media for each in source.creations or [put])
        if len(medias) != 1:
            return None
        return medias.pop() or None

    def _judge_path(self, path: str, library: defaultdict[Life, list[Written | Consumed]]) -> None:
        violations, lives = self.context.violations, self.lives[path]
        violations += causes.check_refusals(self._by_path[path], self.context)
        found = list(self.paths[path].violations())
        violations += found
        for life in lives.all:
            content = gaps.AFTER_VIOLATION if found else self._recover(life)
            if isinstance(content, Content):
                self._judge_life(content, library[life])
            else:
                self._skip_life(content, life, library[life])
        if found:
            self._tally.skip(gaps.AFTER_VIOLATION, *lives.strays)
        else:
            self._skip_strays(lives)

    def _search(self, family: list[str]) -> None:
        if len(family) == 1 and self._is_plain(family[0]):
            return
        context = self.context
        calls = [call for path in family for call in self._by_path[path]]
        if len(calls) <= settling.MOST_CALLS:
            calls.sort(key=lambda call: call.exchange.start)
            library = [each for each in self._library if each.path in family]
            if settling.starts_empty(calls, self._by_path) and settling.settle(
                calls, library, context
            ):
                for path in family:
                    self._undecided.pop(path, None)
                return
        self._tally.skip(gaps.FORK_REFUSED, *(c for c in calls if c.source and c.status == 409))

    def _is_plain(self, path: str) -> bool:
        """Whether the fast check is exact: one lasting stream, with every write accounted for."""
        lives, existence = self.lives[path], self.paths[path]
        if len(existence.creations) != 1 or existence.removable_from < math.inf or not lives.all:
            return False
        content = self.content_of(lives.all[0])
        if content is None or content.floating or not content.birth.status:
            return False
        places = {anchor.at for offset, anchor in content.anchors.items() if offset != START}
        if len(places) < len(content.offsets):
            return False  # a place has two offsets
        for call in existence.calls:
            is_rare = call.status == 410 or (call.method == "PUT" and call.status != 201)
            if is_rare or (call.offset and call.offset not in content.anchors):
                return False
        return not any(self._tally.has_skipped(gaps.SEARCHABLE, call) for call in existence.calls)

    def content_of(self, life: Life) -> Content | None:
        """Returns what the stream held in this life, or None if unknown or contradictory."""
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
                self._undecided[life.births[0].path] = str(undecided)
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

    def _skip_strays(self, lives: Lives) -> None:
        for call in lives.strays:
            if gap := lives.why_unmet(call.start, call.end):
                self._tally.skip(gap, call)
            elif call.method != "PUT" or call.succeeded:  # a fork's 409 is about its source
                self._tally.skip(gaps.NO_CREATION, call)

    def _judge_life(self, content: Content, library: list[Written | Consumed]) -> None:
        violations, path = self.context.violations, content.birth.path
        at_tail = [
            put
            for put, _ in self.paths[path].forks
            if any(life.births == [put] and life.first_offset for life in self.lives[put.path].all)
            if is_cut_at_tail(put) and self.lives[path].met(put.start, put.end) is content.life
        ]
        content.count()
        try:
            timeline = Timeline(content)
            before = len(violations)
            violations += timeline.violations()
            violations += check_stream_refusals(timeline)
            violations += Order(timeline, at_tail).violations()
            if len(violations) == before:
                violations += caching.check_etags_vary(content.life.calls)
                violations += timing.check_timing(timeline, self.paths[path])
                violations += timing.check_readers_keep_alive(timeline, self.paths[path])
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
            self._undecided[path] = str(undecided)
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
                if birth.status:
                    why = f"its Content-Type is {birth.media}, and its source's {source.media}"
                    contrast, names = (
                        Contrast("409", birth.answer, why),
                        (source.birth.name, birth.name),
                    )
                    violation = rules.FORK_TYPE.broken(birth.end, headline, contrast, *names)
                    raise Contradiction(violation)
                return gaps.UNKNOWN_TYPE
            media = source.media
        own = self.context.payload(birth.body, media == JSON)
        if inherited is None:
            return gaps.UNKNOWN_SOURCE
        if own is None and birth.status and is_ordinary(birth):
            headline = f"{birth.path} is created from a body that is not JSON."
            contrast = Contrast("400", birth.answer, f"its body is {show_bytes(birth.body)}")
            raise Contradiction(rules.VALID_JSON.broken(birth.end, headline, contrast, birth.name))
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
        if offset not in (None, START) and not self.context.was_given(offset, fork.start):
            return None  # a client may only name an offset that it was given (8)
        cut = source.index_of(life.first_offset if is_cut_at_tail(fork) else offset)
        if cut is None:
            return None
        count = sub_offset(fork)
        for _ in range(count if source.is_json else 0):
            if not (cut := source.data.find(SEPARATOR, cut) + 1):
                return None
        cut += 0 if source.is_json else count
        return bytes(source.data[:cut]) if cut <= source.exact_end else None
