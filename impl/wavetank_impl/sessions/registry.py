"""All sessions: their creation, recovery, forks and expiry."""

import asyncio
import hashlib
import logging
import math
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from wavetank_impl.asgi import Refusal
from wavetank_impl.http import Transport
from wavetank_impl.sessions import forks, journal
from wavetank_impl.sessions.declare import ID, Method
from wavetank_impl.sessions.execution import Execution
from wavetank_impl.sessions.invocation import Invocation
from wavetank_impl.sessions.journal import Began, Completed, Provenance
from wavetank_impl.sessions.session import OTHER_SLOTS, Address, Session, SlotState
from wavetank_impl.streams import Limits, Secret
from wavetank_impl.streams.limits import admit
from wavetank_impl.streams.log import RETRY_SECONDS
from wavetank_impl.streams.records import Appended, Created, Deleted, Expiry, Record
from wavetank_impl.streams.store import Store

_EXPIRED = "#expired"  # no session id has a `#`
_logger = logging.getLogger(__name__)
_logger.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class SessionLimits(Limits):
    body_bytes: int = 1024 * 1024
    messages: int = 4_096  # in one append
    forks: int = 128  # of one session, forks of forks included
    forks_per_second: int = 4
    fork_bytes: int = 64 * 1024 * 1024


class Registry(Store):
    execution_type, invocation_type, session_type = Execution, Invocation, Session

    methods: Sequence[Method]
    limits: SessionLimits
    transport: Transport
    secrets: Mapping[str, Secret]

    async def open(self) -> None:
        self.sessions: dict[str, Session] = {}
        self.slots: dict[int, SlotState] = {}  # by the id of their streams
        self._executions: dict[str, Execution] = {}
        self._fork_counts: Counter[str] = Counter()
        self._forks_admit_at: dict[str, float] = {}
        self._is_closed = False
        self._loop, self._context = asyncio.get_running_loop(), copy_context()
        await super().open()
        for path, stream in list(self.by_path.items()):
            if stream.content_type == journal.CONTENT_TYPE:
                try:
                    self._admit(self.session_type(self, self.address(path)))
                except (Refusal, KeyError):
                    _logger.error("%s is kept but not served: no method has its slots", path)

    async def close(self) -> None:
        self._is_closed = True
        for execution in self._executions.values():
            execution.stop()
        await super().close()

    def address(self, path: str) -> Address:
        for method in self.methods:
            if match := method.pattern.fullmatch(path):
                variables = match.groupdict()
                base, *rest = map(variables.pop, ("_base", "_fork", "_id", "_slot"))
                if rest[-1] is None or rest[-1] in method.slots:
                    return Address(method, base, variables, *rest)
        raise Refusal(404, "there is no such method, session or slot")

    def session(self, address: Address) -> Session | None:
        path = address.session_path
        if self.find(path) and path not in self.sessions:
            raise Refusal(409, OTHER_SLOTS)
        return self.sessions[path].load() if path in self.sessions else None

    def has_expired(self, address: Address) -> bool:
        return address.session_path + _EXPIRED in self.by_path

    def begin(self, address: Address, arguments: bytes, expiry: Expiry) -> Session:
        began = Began(time.time(), arguments)
        return self._admit(self.session_type.create(self, address, began, expiry))

    def fork(self, source: Session, target: Address, cut: forks.Cut, asked: Provenance) -> Session:
        limits, family = self.limits, target._replace(fork=None).session_path
        if self._fork_counts[family] >= limits.forks:
            raise Refusal(409, f"a session has at most {limits.forks} forks")
        if cut.size > limits.fork_bytes:
            raise Refusal(413, f"a fork copies at most {limits.fork_bytes:,} bytes")
        data = forks.data_of(cut, source)  # first, since a read may fail
        admits_at = self._forks_admit_at.get(family, -math.inf)
        self._forks_admit_at[family] = admit(admits_at, limits.forks_per_second, "forks")
        expiry = source.log.created.expiry if asked.expiry == Expiry() else asked.expiry
        began = replace(source.began, fork=asked)
        session = self.session_type.create(self, target, began, expiry)
        for entry, change in forks.copies(cut, data, session):
            session.add(entry, change)
        return self._admit(session)

    def commit(self, record: Record) -> None:
        """Commits a record, and ends a session if the record deletes its journal.

        Only expiry deletes a journal.
        """
        if isinstance(record, Created) and record.path.endswith(_EXPIRED):
            return self.take(record)  # it goes with a deletion, which a failing disk does not stop
        stream = self.by_id[record.stream] if isinstance(record, Deleted) else None
        super().commit(record)
        if stream and stream.content_type == journal.CONTENT_TYPE:
            self._end(stream.created.path)
        return None

    def _end(self, path: str) -> None:
        if session := self.sessions.pop(path, None):
            if execution := self._executions.pop(path, None):
                execution.stop()
            for slot in session.slots.values():
                super().commit(Deleted(slot.stream.id))
                del self.slots[slot.stream.id]
            self._fork_counts[_family(session)] -= bool(session.address.fork)
        if path + _EXPIRED not in self.by_path:
            self.create(path + _EXPIRED, "")

    def _admit(self, session: Session) -> Session:
        self.sessions[session.path] = session
        self.slots |= {slot.stream.id: slot for slot in session.slots.values()}
        self._fork_counts[_family(session)] += bool(session.address.fork)
        if not session.finished:
            self._run(session)
        return session

    def _run(self, session: Session) -> None:
        """Starts the agent, which replays its journal."""
        if self._is_closed or self.sessions.get(session.path) is not session:
            return
        try:
            if session.load().finished:  # in a log of format 1, its journal is not closed
                self.commit(Appended(session.log.id, b"", closes=True))
                return
        except Refusal as refusal:
            self._run_later(session, refusal)
            return
        execution = self.execution_type(session, self.transport, self._fork_whole)
        execution.on_interrupt = partial(self._run_later, session)
        self._executions[session.path] = execution
        execution.start(self.invocation_type(execution, self.secrets).run)

    def _run_later(self, session: Session, refusal: Refusal) -> None:
        if refusal.response.status == 503:
            self._loop.call_later(RETRY_SECONDS, self._run, session, context=self._context)
        else:
            _logger.error("%s is kept but does not run: %s", session.path, refusal)

    def _fork_whole(self, source: Session, fork_id: str, outcome: Completed) -> None:
        target = source.address._replace(fork=fork_id)
        if not re.fullmatch(ID, fork_id) or self.session(target) or self.has_expired(target):
            raise Refusal(409, f'the fork id "{fork_id}" is taken, or does not match {ID}')
        cut = forks.whole(source)
        cut.entries.append(outcome)
        self.fork(source, target, cut, Provenance(source.path, 0))


def content_hash(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()


def _family(session: Session) -> str:
    return session.address._replace(fork=None).session_path
