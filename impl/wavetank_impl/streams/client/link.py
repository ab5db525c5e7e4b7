"""A client's way to one stream: timeouts, typed errors and retries."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, TypeVar

from wavetank_impl.http import HttpxTransport, Response, Transport, Unsendable
from wavetank_impl.streams.client import options
from wavetank_impl.streams.client.access import Secret, authorization, check_url, redacted, shown
from wavetank_impl.streams.client.effects import current_effects
from wavetank_impl.streams.client.errors import DurableStreamError, ErrorKind, Failure, kind_of

T = TypeVar("T")

MAX_BATCH_BYTES = 8 * 1024 * 1024

_NUMBER = re.compile(r"[0-9]{1,16}")


@dataclass(frozen=True)
class Retry:
    """Times are in seconds. The count starts again after each success."""

    retries: int = 5
    timeout: float = 30
    first_delay: float = 0.1
    longest_delay: float = 30

    def __post_init__(self) -> None:
        options.check_not_negative("retries", self.retries)
        options.check_positive("timeout", self.timeout)
        options.check_not_negative("first_delay", self.first_delay)
        options.check_not_negative("longest_delay", self.longest_delay)
        if self.first_delay == math.inf:
            options.refuse("first_delay must be finite")


class Link:
    def __init__(
        self, url: str, auth: Secret | None, retry: Retry | None, transport: Transport | None
    ) -> None:
        check_url(url)
        if auth is not None and not isinstance(auth, Secret):
            options.refuse("auth must be a Secret")
        if retry is not None and not isinstance(retry, Retry):
            options.refuse(f"retry must be a Retry, not {type(retry).__name__}")
        self.url = url
        self.retry = retry or Retry()
        self.effects = current_effects.get()
        self.deadline: float | None = None  # on the clock of `effects`
        self.tries = 0  # of the latest action
        self.unknown_outcomes = 0  # tries so far that failed, and yet may have taken effect
        self._auth = auth
        self._transport = transport or self.effects.transport
        self._own_transport: HttpxTransport | None = None

    def error(self, kind: ErrorKind, message: str) -> DurableStreamError:
        return self._named(DurableStreamError(kind, message))

    def naming_the_stream(self) -> "_Naming":
        """A context that adds the URL to an error of code that does not know it."""
        return _Naming(self._named)

    async def persist(
        self, label: str, action: Callable[[], Awaitable[T]], result_type: Any, wait: float = 0
    ) -> T:
        """Tries until it succeeds, fails for good or runs out of retries.

        `wait` is how long a healthy server may hold the request.
        """
        failures = 0
        while True:
            self.tries = failures + 1
            seconds = min(self.retry.timeout + wait, await self._time_left())
            attempt = partial(self._attempt, action, seconds)
            self.unknown_outcomes += 1  # first, since a cancelled try is one too
            outcome: T | Failure = await self.effects.run(label, attempt, result_type | Failure)
            if not isinstance(outcome, Failure) or outcome.had_no_effect:
                self.unknown_outcomes -= 1
            self.tries = failures + 1  # again, since the calls of a handle may overlap
            if not isinstance(outcome, Failure):
                return outcome
            if not self.may_retry(outcome, failures):
                raise self._named(outcome.as_error())
            await self.pause(self.delay(outcome, failures))
            failures += 1

    def may_retry(self, failure: Failure, failures: int) -> bool:
        return failure.is_retried and failures < self.retry.retries

    def delay(self, failure: Failure, failures: int) -> float:
        backoff = min(self.retry.first_delay * 2.0 ** min(failures, 64), self.retry.longest_delay)
        return max(backoff, failure.retry_after)

    async def pause(self, seconds: float) -> None:
        await self.effects.sleep(min(seconds, await self._time_left()))

    async def send(
        self, method: str, query: str = "", headers: dict[str, str] | None = None, body: bytes = b""
    ) -> Response:
        """The response, if it is a success."""
        if self._transport is None:
            self._transport = self._own_transport = HttpxTransport()
        url = self.url
        if query:
            separator = "&" if "?" in url else "?"
            url = f"{url}{separator}{query}"
        headers = authorization(self._auth) | (headers or {})
        response = await self._transport.send(method, url, headers, body)
        if 200 <= response.status < 300:
            return response
        status, reason = response.status, b""
        try:
            with contextlib.suppress(ConnectionError):  # the status says enough
                reason = await response.read()
        finally:
            await response.aclose()
        detail = redacted(reason.decode(errors="replace"), self._auth)[:200].strip()
        detail = "redirects are not followed" if 300 <= status < 400 else detail
        retry_after = _seconds(response.headers.get("retry-after", ""))
        message = f"{method} answered {status} {detail}".strip()
        kind, epoch = kind_of(status, response.headers), number(response.headers, "producer-epoch")
        if status == 409 and kind == "protocol-error" and "stream-seq" in headers:
            kind = "sequence-conflict"  # section 5.2 gives this refusal no header of its own
        raise DurableStreamError(kind, message, retry_after, status, epoch)

    async def body(self, response: Response, max_bytes: int = MAX_BATCH_BYTES) -> bytes:
        pieces, size = [], 0
        try:
            while piece := await response.read():
                pieces.append(piece)
                size += len(piece)
                check_size(size, "a response", max_bytes)
        finally:
            await response.aclose()
        return b"".join(pieces)

    async def aclose(self) -> None:
        if own := self._own_transport:
            self._transport = self._own_transport = None
            await own.aclose()

    async def _attempt(self, action: Callable[[], Awaitable[T]], seconds: float) -> T | Failure:
        try:
            async with asyncio.timeout(seconds):
                return await action()
        except TimeoutError:
            return Failure("timeout", f"no answer within {seconds:g} s")
        except ConnectionError as error:
            is_unsent = isinstance(error, ConnectionRefusedError)
            return Failure("transport", redacted(str(error), self._auth), is_unsent=is_unsent)
        except Unsendable as error:
            return Failure("invalid-request", redacted(str(error), self._auth), is_unsent=True)
        except DurableStreamError as error:
            return error.failure

    def _named(self, error: DurableStreamError) -> DurableStreamError:
        error.url = shown(self.url, self._auth)
        # An agent may have emitted the text, which a stored journal then expects word for word.
        error.shows_url = not self.effects.is_replayed
        return error

    async def _time_left(self) -> float:
        if self.deadline is None:
            return math.inf
        if (left := self.deadline - await self.effects.now()) <= 1e-6:
            raise self.error("timeout", "the deadline has passed")
        return left


class _Naming:
    """A context manager that adds the stream's name to a `DurableStreamError` raised inside.

    It is a class since each append enters one, and a generator costs four times as much.
    """

    def __init__(self, name: Callable[[DurableStreamError], object]) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, DurableStreamError):
            self._name(error)


def check_size(size: int, what: str, max_bytes: int) -> None:
    if size > max_bytes:
        problem = f"{what} is larger than the option max_bytes, which is {max_bytes:,}"
        raise DurableStreamError("payload-too-large", problem)


def number(headers: dict[str, str], name: str) -> int | None:
    """Returns a header as a number, or None unless it holds a plain decimal integer."""
    text = headers.get(name, "")
    return int(text) if _NUMBER.fullmatch(text) else None


def _seconds(retry_after: str) -> float:
    if retry_after.isdecimal():
        return min(float(retry_after), 1e9)
    if not retry_after:
        return 0
    try:
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return 0
