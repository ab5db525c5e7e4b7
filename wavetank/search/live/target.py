"""A real server to test, as the command line or `[[tool.wavetank.live]]` names it."""

import os
import re
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from wavetank.errors import BadInput
from wavetank.search import scenario as scenarios
from wavetank.search.scenario import Scenario, Seeds
from wavetank_impl.offload.state import OBJECT_NAME

Protocol = Literal["streams", "sessions", "offload"]
Durability = Literal["none", "process", "power"]

_HEADER = re.compile(r"([!#-'*+.0-9A-Z^-z|~-]+):\s*([ -~]*?)\s*")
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

    def scenario(self) -> Scenario:
        """Results are filed under it. It holds nothing secret."""
        self._check_url()
        self.resolved_headers()
        require = ["server-crash"] * bool(self.start and self.durability != "none")
        require += ["view-with-archive"] * bool(self.archive)
        role = {"streams": "server", "sessions": "runtime", "offload": "handlers"}[self.protocol]
        table = {"workload": self.protocol, "require": require, "subject": {role: self.url}}
        return scenarios.check(self.scenario_name, "live", table | {"settings": self.settings})

    def resolved_headers(self) -> dict[str, str]:
        def value_of(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                raise BadInput(f"a header needs the variable {match[1]}, which is not set")
            return os.environ[match[1]]

        matches = [_HEADER.fullmatch(_VARIABLE.sub(value_of, each)) for each in self.headers]
        if not all(matches):  # the message must not quote it
            raise BadInput('a header must be ASCII, and look like "Name: value"')
        return {match[1]: match[2] for match in matches if match}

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
