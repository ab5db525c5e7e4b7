"""A real server to test, as the command line or `[[tool.wavetank.live]]` names it."""

import os
import re
from collections.abc import Callable
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from wavetank.errors import BadInput
from wavetank.search import scenario as scenarios
from wavetank.search.scenario import Scenario, Seeds
from wavetank.systems.live.wire import is_a_header
from wavetank_impl.offload.state import OBJECT_NAME

Protocol = Literal["streams", "sessions", "offload"]
Durability = Literal["none", "process", "power"]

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
    object: str = OBJECT_NAME
    archive: str | None = None
    settings: dict[str, Any] = {}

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
        """Results are filed under it. It holds nothing secret."""
        self._check_url()
        self.resolved_headers()
        settings, rates = self._settings_and_rates()
        table = {
            "workload": self.protocol,
            "require": self._required_marks(),
            "subject": {_ROLES[self.protocol]: self.url},
            "settings": settings,
            "faults": self._default_rates() | rates,
        }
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
        """It hides the last word of each header's value, such as the token after `Bearer`."""
        words = [value.rpartition(" ")[2] for value in self.resolved_headers().values()]

        def redact(text: str) -> str:
            for secret in words:
                text = text.replace(secret, "…") if len(secret) > 3 else text
            return text

        return redact

    def _required_marks(self) -> list[str]:
        if self.protocol != "offload":
            return ["append-accepted"]  # a refusal is an answer too, and may break no rule
        return ["view-with-archive"] if self.archive else []

    def _default_rates(self) -> dict[str, float]:
        """Only for the faults that this target can take."""
        rates = {"drop": 0.01, "delay": 0.03, "duplicate": 0.015}
        if self.protocol != "offload":  # to a client of the ingress, a cut reply is a lost one
            rates["cut"] = 0.03
        if self.may_kill:
            rates |= {"server-crash": 0.06, "server-pause": 0.004}
        elif self.start:
            rates["server-pause"] = 0.06
        return rates

    def _settings_and_rates(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """`--set faults.drop=0.1` gives the key "faults.drop". In TOML, that makes a table."""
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

    def _check_url(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_whole = False
        if not is_whole or not re.fullmatch(r"[!-~]+", self.url):
            raise BadInput("the URL must look like http://127.0.0.1:4437/v1/stream")
        if re.search(r"[@?#]", self.url):
            raise BadInput("the URL takes no credentials, query or fragment; use a header")
