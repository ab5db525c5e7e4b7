"""The HTTP server of sessions. Each method of an agent has four kinds of URL.

They name the method itself (the base), a session, a slot of a session, and a fork.
"""

import time
import uuid
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl

import msgspec
from msgspec.structs import replace

from wavetank_impl.asgi import Headers, Refusal, Request, Response
from wavetank_impl.files import Files
from wavetank_impl.http import HttpxTransport, Transport
from wavetank_impl.sessions import forks
from wavetank_impl.sessions.declare import Agent, DeclarationError, Method, SlotSpec, shape
from wavetank_impl.sessions.journal import Provenance
from wavetank_impl.sessions.registry import Registry, SessionLimits, content_hash
from wavetank_impl.sessions.session import Address, Session, SlotState
from wavetank_impl.sessions.slots import SlotReads, SlotWrites, check_first_append, checked
from wavetank_impl.streams import Secret, StreamServer, wire
from wavetank_impl.streams.limits import admit
from wavetank_impl.streams.payloads import media_type
from wavetank_impl.streams.records import Appended, Expiry
from wavetank_impl.streams.writes import location

__all__ = ["SessionLimits", "SessionServer"]


class SessionServer(StreamServer):
    """`secrets` go to the parameters of type `Secret`, by name, and are never stored."""

    store_type, writes_type, reads_type = Registry, SlotWrites, SlotReads
    store: Registry

    def __init__(
        self,
        agents: Sequence[Agent],
        files: Files | None = None,
        limits: SessionLimits | None = None,
        secrets: Mapping[str, Secret] | None = None,
        transport: Transport | None = None,
    ) -> None:
        super().__init__(files, limits or SessionLimits())
        methods = [method for agent in agents for method in agent.methods]
        if len({shape(method.template) for method in methods}) < len(methods):
            raise DeclarationError("two agents have a method at the same path")
        for name in (name for method in methods for name in method.secrets):
            if name not in (secrets or {}):
                raise DeclarationError(f"the secret {name} is not provided")
        self._own_transport = None if transport else HttpxTransport()
        self.store.transport = transport or self._own_transport  # type: ignore[assignment]
        self.store.methods, self.store.secrets = methods, secrets or {}

    async def stop(self) -> None:
        await super().stop()
        if self._own_transport:
            await self._own_transport.aclose()

    async def route(self, request: Request) -> Response:
        address = self.store.address(request.path)
        allowed = self.allowed(address)
        if request.method not in allowed:
            allow = ", ".join(allowed)
            raise Refusal(405, f"this URL takes {allow}", {"allow": allow})
        if address.slot and request.method == "GET":
            slot = self.slot(address)
            slot.session.refresh()
            return await self.reads.get(slot.stream, request)
        if address.slot:
            response = self._on_slot(address, address.method.slots[address.slot], request)
        elif request.method == "PUT":
            address = address._replace(id=address.id or str(uuid.uuid4()))
            response = self._ensure(address, request)
        else:
            response = self.on_session(self._session(address), request)
        await self.store.synced()
        return response

    def allowed(self, address: Address) -> list[str]:
        method = address.method
        if address.id is None:
            return ["PUT"]
        if address.slot is None:
            extra = {"PUT": not address.fork, "DELETE": method.allow_invocation_delete}
        else:
            is_writable = _is_writable(method, method.slots[address.slot])
            extra = {"PUT": True, "POST": is_writable, "DELETE": method.allow_stream_delete}
        return ["GET", "HEAD", *(name for name, is_allowed in extra.items() if is_allowed)]

    def slot(self, address: Address) -> SlotState:
        slot = self._session(address).slots[address.slot or ""]
        if slot.deleted:
            raise Refusal(410, "the slot is deleted")
        return slot

    def admit_append(self, slot: SlotState) -> None:
        rate = slot.session.address.method.max_appends_per_second
        slot.admits_at = admit(slot.admits_at, rate, "appends to a stream")

    def on_session(self, session: Session, request: Request) -> Response:
        if request.method == "DELETE":
            session.cancel_all()
            return Response(204)
        if request.method == "GET":
            session.refresh()
        manifest = session.manifest()
        headers = {"content-type": "application/json"}
        headers |= wire.expiry_headers(session.log.created.expiry)
        if manifest["closed"]:
            headers["stream-closed"] = "true"
        return Response(200, headers, msgspec.json.encode(manifest))

    def check_repeat(self, session: Session, request: Request) -> None:
        """Refuses the PUT of a slot if it asks for other arguments or expiry than the session has.

        The PUT may leave out arguments, but not the expiry.
        """
        stored = session.began.arguments
        _check_same(session, _arguments(session.address, request.query, stored), _expiry(request))

    def _session(self, address: Address) -> Session:
        if session := self.store.session(address):
            return session
        raise Refusal(404, "there is no such session")

    def _ensure(self, address: Address, request: Request) -> Response:
        arguments, expiry = _arguments(address, request.query, request.body), _expiry(request)
        if session := self.store.session(address):
            _check_same(session, arguments, expiry)
        else:
            self.store.begin(address, arguments, expiry)
        return Response(200 if session else 201, location(request, address.session_path))

    def _on_slot(self, address: Address, spec: SlotSpec, request: Request) -> Response:
        if request.method == "PUT":
            return self._put_slot(address, spec, request)
        if request.method == "HEAD":
            return self.reads.head(self.slot(address).stream)
        if request.method == "DELETE":
            slot = self.slot(address)
            slot.session.tombstone(slot)
            return Response(204)
        session = self.store.session(address)
        may_begin = address.method.is_bound_by_url and not address.fork
        if session is None and may_begin and not self.store.has_expired(address):
            check_first_append(self.store, spec, request)
            self.store.begin(address, _arguments(address, request.query), _expiry(request))
        self.admit_append(self._session(address).slots[spec.name])
        slot = self.slot(address)
        response = self.writes.append(slot.stream, request)
        slot.session.refresh()
        return response

    def _put_slot(self, address: Address, spec: SlotSpec, request: Request) -> Response:
        content_type = request.headers.get("content-type")
        if content_type and media_type(content_type) != media_type(spec.content_type):
            raise Refusal(409, f"the slot is {spec.content_type}")
        found, fork = self.store.session(address), wire.fork(request.headers)
        if found and found.slots[spec.name].deleted:
            raise Refusal(409, "the slot is deleted")
        if fork:
            session = self._fork(address, spec, fork, request)
        elif request.body or wire.closes(request.headers):
            raise Refusal(400, "only a fork takes content or closure in a PUT; use POST")
        elif found:
            session = found
            self.check_repeat(session, request)
        elif address.fork:
            raise Refusal(400, "a fork needs Stream-Forked-From")
        elif not address.method.is_bound_by_url:
            raise Refusal(400, "not all arguments are in the URL, so PUT the session first")
        else:
            arguments = _arguments(address, request.query)
            session = self.store.begin(address, arguments, _expiry(request))
        headers: Headers = self.reads.head(session.slots[spec.name].stream).headers
        return Response(200 if found else 201, headers | location(request, request.path))

    def _fork(
        self, target: Address, spec: SlotSpec, fork: wire.ForkRequest, request: Request
    ) -> Session:
        source, closes = self.source_of(target, fork.path), wire.closes(request.headers)
        if (request.body or closes) and not _is_writable(target.method, spec):
            raise Refusal(403, "this slot takes no content or closure from outside")
        asked = Provenance(
            fork.path,
            0,
            fork.sub_offset,
            spec.name,
            content_hash(request.body),
            closes,
            _expiry(request),
        )
        if found := self.store.session(target):
            made = found.began.fork
            position = made.position if made and fork.position is None else fork.position
            if made != replace(asked, position=position):
                raise Refusal(409, "the fork exists, and was asked for differently")
            return found
        if self.store.has_expired(target):
            raise Refusal(404, "the fork has expired, and its id cannot be used again")
        slot = self._session(source).slots[spec.name]
        if slot.deleted:
            raise Refusal(409, "the source of the fork is deleted")
        position = slot.stream.tail if fork.position is None else fork.position
        data, cut = (
            checked(self.store, spec, request.body),
            forks.cut_at(slot, position, fork.sub_offset),
        )
        session = self.store.fork(slot.session, target, cut, replace(asked, position=position))
        if data or closes:
            own = session.slots[spec.name]
            session.write(own, Appended(own.stream.id, data, closes))
        return session

    def source_of(self, target: Address, path: str) -> Address:
        match = target.method.pattern.fullmatch(path)
        same = match and match.group("_base", "_id", "_slot") == (
            target.base,
            target.id,
            target.slot,
        )
        if not match or not same or not target.fork or match["_fork"] == target.fork:
            raise Refusal(
                400, "a fork's source is the same slot of the same session, on another branch"
            )
        return target._replace(fork=match["_fork"])


def _is_writable(method: Method, spec: SlotSpec) -> bool:
    return spec.is_input and method.allow_external_writes


def _check_same(session: Session, arguments: bytes, expiry: Expiry) -> None:
    if session.began.arguments != arguments or session.log.created.expiry != expiry:
        raise Refusal(409, "the session exists, with other arguments or another expiry")


def _expiry(request: Request) -> Expiry:
    expiry = wire.expiry(request.headers)
    if expiry.deadline is not None and expiry.deadline <= time.time():
        raise Refusal(400, "Stream-Expires-At is in the past")
    return expiry


def _arguments(address: Address, query: str, body: bytes = b"") -> bytes:
    """Those in the URL are text, and are converted. The others are a JSON object in the body."""
    method, values = address.method, dict(parse_qsl(query, keep_blank_values=True))
    in_url = address.variables | {
        name: values[key] for key, name in method.query.items() if key in values
    }
    types = {field.name: field.type for field in msgspec.structs.fields(method.arguments)}
    try:
        given = msgspec.json.decode(body.decode("utf-8-sig") or "{}", type=dict)
        for name in in_url.keys() & types.keys():
            given[name] = msgspec.to_builtins(
                msgspec.convert(in_url[name], types[name], strict=False)
            )
        return msgspec.json.encode(msgspec.convert(given, method.arguments), order="sorted")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, f"the arguments do not fit: {error}") from None
