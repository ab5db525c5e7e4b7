"""Server defaults, and what a handler's declaration makes of them."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from restate import InvocationRetryPolicy
from restate.handler import Handler

from wavetank.sim.clock import MS, SECOND

EAGER_STATE_BYTES = 32 * 1024 * 1024
MOST_JITTER = 0.3


@dataclass(frozen=True)
class RetryPolicy:
    first_us: int = 500 * MS
    factor: float = 2.0
    longest_us: int = 60 * SECOND
    attempts: int = 70
    then_kill: bool = False

    def interval_us(self, failures: int) -> int:
        return int(min(self.first_us * self.factor ** min(failures - 1, 100), self.longest_us))

    def overridden(self, declared: InvocationRetryPolicy | None) -> "RetryPolicy":
        if declared is None:
            return self
        return replace(
            self,
            first_us=_microseconds(declared.initial_interval, default=self.first_us),
            factor=declared.exponentiation_factor or self.factor,
            longest_us=_microseconds(declared.max_interval, default=self.longest_us),
            attempts=declared.max_attempts or self.attempts,
            then_kill=declared.on_max_attempts == "kill"
            if declared.on_max_attempts
            else self.then_kill,
        )


class Options:
    """A handler's own setting wins over its service's, and that over the server's."""

    def __init__(self, service: Any, handler: Handler[Any, Any]) -> None:
        self.stateful = handler.kind is not None
        self.exclusive = handler.kind == "exclusive"
        self.private = bool(_first(handler.ingress_private, service.ingress_private))
        self.preload: bool | list[str] = _first(_preload(handler), _preload(service), True)
        self.retries = (
            RetryPolicy()
            .overridden(service.invocation_retry_policy)
            .overridden(handler.invocation_retry_policy)
        )
        self.inactivity_us = _microseconds(
            handler.inactivity_timeout, service.inactivity_timeout, default=60 * SECOND
        )
        self.abort_us = _microseconds(
            handler.abort_timeout, service.abort_timeout, default=600 * SECOND
        )
        self.retention_us = _microseconds(
            handler.idempotency_retention, service.idempotency_retention, default=86_400 * SECOND
        )


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _preload(declared: Any) -> Any:
    lazy = getattr(declared, "enable_lazy_state", None)
    return getattr(declared, "state_preload", None) if lazy is None else not lazy


def _microseconds(*declared: timedelta | None, default: int) -> int:
    chosen: timedelta | None = _first(*declared)
    return default if chosen is None else chosen // timedelta(microseconds=1)
