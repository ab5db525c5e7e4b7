"""What an endpoint says of its handlers at discovery, and the server's defaults for the rest."""

import json
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from wavetank.sim.ambient import Unsupported
from wavetank.sim.clock import MS
from wavetank.systems.restate import wire

ACCEPT = ", ".join(f"application/vnd.restate.endpointmanifest.v{n}+json" for n in (5, 4))
EAGER_STATE_BYTES = 32 * 1024 * 1024
MESSAGE_BYTES = (32 * 1024 + 256) * 1024  # a message from the endpoint must be smaller
MOST_JITTER = 0.3
LONG_BACKOFF_US = 2000 * MS  # from here on, the server stores a backoff (rule 9)

_DAY_MS = 86_400_000
_DEFAULTS = {
    "retryPolicyInitialInterval": 500,
    "retryPolicyExponentiationFactor": 2.0,
    "retryPolicyMaxInterval": 60_000,
    "retryPolicyMaxAttempts": 70,
    "retryPolicyOnMaxAttempts": "PAUSE",
    "inactivityTimeout": 60_000,
    "abortTimeout": 600_000,
    "idempotencyRetention": _DAY_MS,
    "journalRetention": _DAY_MS,
    "workflowCompletionRetention": _DAY_MS,
    "ingressPrivate": False,
}
# All that a service or a handler may declare. An option that a later SDK adds is refused.
_KNOWN = {
    *_DEFAULTS,
    *("name", "ty", "handlers", "input", "output", "documentation", "metadata"),
    *("enableLazyState", "eagerStateKeysWhitelist"),
}
_SERVICE_NAME = re.compile(r"([a-zA-Z]|_[a-zA-Z0-9])[a-zA-Z0-9._-]*")
_HANDLER_NAME = re.compile(r"([a-zA-Z]|_[a-zA-Z0-9])[a-zA-Z0-9_]*")
_RESERVED_NAME = re.compile("restate.*|openapi", re.IGNORECASE)

# A workflow has one `main` handler, and its others are `shared`.
Kind = Literal["stateless", "exclusive", "shared", "main"]


@dataclass(frozen=True)
class RetryPolicy:
    first_us: int
    factor: float
    longest_us: int
    attempts: int
    then_kill: bool

    def interval_us(self, failures: int) -> int:
        if failures == 1:  # the first is not capped
            return self.first_us
        return int(min(self.first_us * self.factor ** min(failures - 1, 100), self.longest_us))


class Handler:
    """A handler's own setting wins over its service's, and that over the server's."""

    def __init__(self, service: Mapping[str, Any], own: Mapping[str, Any], is_duplex: bool) -> None:
        chosen: Mapping[str, Any] = ChainMap(dict(own), dict(service), _DEFAULTS)
        self.service: str = service["name"]
        self.name: str = own["name"]
        if unknown := sorted(chosen.keys() - _KNOWN):
            raise Unsupported(
                f"{self.title} declares {', '.join(unknown)}, which the simulated Restate lacks"
            )
        self.kind = _kind(service["ty"], own.get("ty"))
        self.is_keyed = self.kind != "stateless"
        self.exclusive = self.kind == "exclusive"
        self.can_write = self.kind in ("exclusive", "main")
        self.in_workflow = service["ty"] == "WORKFLOW"
        self.is_duplex = is_duplex  # or else the server ends its half of each attempt at once
        self.input: Mapping[str, Any] | None = own.get("input")
        self.output: Mapping[str, Any] | None = own.get("output")
        self.private: bool = chosen["ingressPrivate"]
        self.preload = _preload(own if "enableLazyState" in own else service)
        self.retries = RetryPolicy(
            chosen["retryPolicyInitialInterval"] * MS,
            chosen["retryPolicyExponentiationFactor"],
            chosen["retryPolicyMaxInterval"] * MS,
            chosen["retryPolicyMaxAttempts"],
            chosen["retryPolicyOnMaxAttempts"] == "KILL",
        )
        self.inactivity_us: int = chosen["inactivityTimeout"] * MS
        self.abort_us: int = chosen["abortTimeout"] * MS
        # How long the outcome is kept, with an idempotency key and without one.
        self.retention_us: int = chosen["idempotencyRetention"] * MS
        self.unkeyed_retention_us: int = chosen["journalRetention"] * MS
        if self.kind == "main":
            self.retention_us = chosen["workflowCompletionRetention"] * MS
            self.unkeyed_retention_us = self.retention_us

    @property
    def title(self) -> str:
        return f"{self.service}/{self.name}"


@lru_cache(maxsize=32)
def handlers_in(answer: bytes) -> tuple[Handler, ...]:
    manifest = json.loads(answer)
    least, most = manifest["minProtocolVersion"], manifest["maxProtocolVersion"]
    if not least <= wire.VERSION <= most:
        raise Unsupported(
            f"the SDK speaks versions {least} to {most} of Restate's protocol, and the simulator "
            f"speaks {wire.VERSION}"
        )
    is_duplex = manifest.get("protocolMode") != "REQUEST_RESPONSE"
    declared = [(service, own) for service in manifest["services"] for own in service["handlers"]]
    for service, own in declared:
        if problem := _why_not_registered(service, own):
            title = f"{service['name']}/{own['name']}"
            raise Unsupported(f"Restate would refuse to register {title}: {problem}")
    return tuple(Handler(service, own, is_duplex) for service, own in declared)


def _why_not_registered(service: Mapping[str, Any], own: Mapping[str, Any]) -> str:
    for declared, pattern in (service, _SERVICE_NAME), (own, _HANDLER_NAME):
        if not pattern.fullmatch(declared["name"]):
            return f"{declared['name']!r} does not match {pattern.pattern}"
        for option, value in declared.items():
            if isinstance(value, int) and value < 0:
                return f"{option} is negative"
    if _RESERVED_NAME.fullmatch(service["name"]):
        return 'the name "openapi" is reserved, as is any that starts with "restate"'
    if service.get("ingressPrivate") and own.get("ingressPrivate") is False:
        return "a private service cannot have a public handler"
    return ""


def _kind(service_type: str, handler_type: str | None) -> Kind:
    if service_type not in ("SERVICE", "VIRTUAL_OBJECT", "WORKFLOW"):
        raise Unsupported(f"the simulated Restate has no services of the type {service_type}")
    if service_type == "SERVICE":
        return "stateless"
    if handler_type == "SHARED":
        return "shared"
    return "main" if service_type == "WORKFLOW" else "exclusive"


def _preload(declared: Mapping[str, Any]) -> bool | list[str]:
    """Whether an attempt starts with all of its object's state, with none, or with these names."""
    if not declared.get("enableLazyState"):
        return True
    return list(declared.get("eagerStateKeysWhitelist", ())) or False
