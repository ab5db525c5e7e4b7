"""A real server to test, as the command line or `[[tool.wavetank.live]]` names it."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from wavetank.errors import BadInput
from wavetank.search import scenario as scenarios
from wavetank.search.scenario import Scenario, Seeds
from wavetank.systems.live.wire import is_a_header

Protocol = Literal["streams", "sessions", "offload"]
Durability = Literal["none", "process", "power"]

LONGEST_PREFILL = 100_000

_DEFAULT_PREFILL = 5_000
_ROLES = {"streams": "server", "sessions": "runtime", "offload": "handlers"}
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class LiveTarget(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    protocol: Protocol
    url: str
    name: str = ""
    start: str | None = None
    durability: Durability = "process"
    headers: list[str] = []
    time: str = "30s"
    seed: int = 0
    seeds: Seeds | None = None
    object: str = "ConversationHistoryExample"  # as in the published offload
    archive: str | None = None
    settings: dict[str, Any] = {}
    endpoint: str | None = None
    endpoint_start: str | None = None
    admin: str | None = None
    prefill: Annotated[int, msgspec.Meta(ge=0, le=LONGEST_PREFILL)] = _DEFAULT_PREFILL

    @property
    def scenario_name(self) -> str:
        return f"live/{self.name or self.protocol}"

    @property
    def may_kill(self) -> bool:
        return bool(self.start) and self.durability != "none"

    @property
    def object_url(self) -> str:
        return f"{self.url.rstrip('/')}/{self.object}"

    def scenario(self) -> Scenario:
        """Checks the target, and returns the scenario for its results, which holds no secret."""
        _check_url(self.url, "the URL", "http://127.0.0.1:4437/v1/stream", "; use a header")
        self._check_offload_options()
        self.resolved_headers()
        settings, rates = self._settings_and_rates()
        table: dict[str, Any] = {
            "workload": self.protocol,
            "require": self._required_marks(),
            "subject": {_ROLES[self.protocol]: self.url},
            "settings": settings,
            "faults": self._default_rates() | rates,
        }
        if self.protocol == "offload":
            # A fault whose option is missing is only listed as not checked, unless it was set.
            table |= {"adapts": True, "insist": [kind for kind, rate in rates.items() if rate]}
        return scenarios.check(self.scenario_name, "live", table)

    def resolved_headers(self) -> dict[str, str]:
        def value_of(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                raise BadInput(f"a header needs the variable {match[1]}, which is not set")
            return os.environ[match[1]]

        headers = {}
        for line in self.headers:
            name, colon, value = _VARIABLE.sub(value_of, line).partition(":")
            if not colon or not is_a_header(name, value.strip()):  # the message must not quote it
                raise BadInput('a header must be ASCII, and look like "Name: value"')
            headers[name] = value.strip()
        return headers

    def redactor(self) -> Callable[[str], str]:
        """A function that hides the last word of each header, such as a `Bearer` token."""
        words = [value.rpartition(" ")[2] for value in self.resolved_headers().values()]

        def redact(text: str) -> str:
            for secret in words:
                if len(secret) > 3:
                    text = text.replace(secret, "…")
            return text

        return redact

    def _required_marks(self) -> list[str]:
        if self.protocol != "offload":
            return ["append-accepted"]  # a refusal is an answer too, and may break no rule
        return ["view-with-archive", "offload-committed"]

    def _default_rates(self) -> dict[str, float]:
        """The rate of each fault. Streams and sessions get only those that can strike."""
        rates = {"drop": 0.01, "delay": 0.03, "duplicate": 0.015}
        if self.protocol != "offload":  # to a client of the ingress, a cut reply is a lost one
            rates["cut"] = 0.03
        else:
            rates |= {"partition": 0.005, "disconnect": 0.0005}
            rates |= {"endpoint-crash": 0.001, "endpoint-pause": 0.001}
        if self.start and not self.may_kill:
            rates["server-pause"] = 0.06
        elif self.start or self.protocol == "offload":
            rates |= {"server-crash": 0.06, "server-pause": 0.004}
        return rates

    def _settings_and_rates(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Separates the rates of faults from the workload's settings.

        `--set faults.drop=0.1` gives the key "faults.drop", and TOML gives a table "faults".
        """
        settings: dict[str, Any] = {}
        rates: dict[str, Any] = {}
        for key, value in self.settings.items():
            if key == "faults" and isinstance(value, dict):
                rates |= value
            elif key.startswith("faults."):
                rates[key.removeprefix("faults.")] = value
            else:
                settings[key] = value
        return settings, rates

    def _check_offload_options(self) -> None:
        uses_endpoint = self.endpoint_start is not None or self.admin is not None
        if self.protocol != "offload":
            if uses_endpoint or self.endpoint is not None or self.prefill != _DEFAULT_PREFILL:
                raise BadInput(
                    "--endpoint, --endpoint-start, --admin and --prefill are for offload alone"
                )
        elif self.endpoint is None:
            if uses_endpoint:
                raise BadInput("--endpoint-start and --admin need --endpoint, the endpoint's URL")
        elif not uses_endpoint:
            raise BadInput("--endpoint does nothing alone; add --endpoint-start, --admin or both")
        else:
            _check_url(self.endpoint, "--endpoint", "http://127.0.0.1:9080")
            if self.endpoint_start is not None and not self.endpoint_start.strip():
                raise BadInput("--endpoint-start needs a command")
            if self.admin is not None:
                _check_url(self.admin, "--admin", "http://127.0.0.1:9070")
                if urlsplit(self.endpoint).scheme != "http":
                    raise BadInput("with --admin, --endpoint must be http: the proxy has no TLS")


def _check_url(url: str, name: str, example: str, advice: str = "") -> None:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or not re.fullmatch(r"[!-~]+", url):
        raise BadInput(f"{name} must look like {example}")
    if re.search(r"[@?#]", url):
        raise BadInput(f"{name} takes no credentials, query or fragment{advice}")
