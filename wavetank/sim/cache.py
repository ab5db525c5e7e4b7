"""A shared HTTP cache that now and then gives an answer that it was allowed to keep."""

import re
from functools import lru_cache
from typing import Any

from wavetank.sim.clock import SECOND
from wavetank.sim.faults import STALE_CACHE
from wavetank.sim.http import Http
from wavetank.sim.trace import current_topic

_LIFETIME = re.compile(r"(?:max-age|stale-while-revalidate)=(\d+)")


def is_cacheable(headers: dict[str, str]) -> bool:
    control = headers.get("cache-control", "")
    return "public" in control and _lifetime(control) > 0


@lru_cache(maxsize=64)
def _lifetime(cache_control: str) -> int:
    return sum(map(int, _LIFETIME.findall(cache_control)))


class _Kept:
    def __init__(self, headers: dict[str, str], body: bytes) -> None:
        self.status, self.headers, self._body = 200, headers, body

    async def read(self) -> bytes:
        body, self._body = self._body, b""
        return body

    async def aclose(self) -> None:
        pass


class _Keeping:
    def __init__(self, response: Any, cache: "Cache", url: str) -> None:
        self.status, self.headers, self.aclose = response.status, response.headers, response.aclose
        self._response, self._cache, self._url, self._body = response, cache, url, b""

    async def read(self) -> bytes:
        piece: bytes = await self._response.read()
        self._body += piece
        if not piece:
            self._cache.keep(self._url, self.headers, self._body)
        return piece


class Cache:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._kept: dict[str, tuple[int, dict[str, str], bytes]] = {}

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Any:
        world, topic = self._http.world, current_topic.get()
        if method == "GET" and url in self._kept:
            kept_at_us, kept_headers, kept_body = self._kept[url]
            age = (world.clock.now_us - kept_at_us) // SECOND
            is_fresh = age < _lifetime(kept_headers["cache-control"])
            if is_fresh:
                fault = world.chooser.choose((STALE_CACHE,), f"{topic}: cache")
                if fault:
                    world.inject(fault, "cache", topic, "gives an old answer")
                    return _Kept(kept_headers | {"age": str(age)}, kept_body)
        response = await self._http.send(method, url, headers, body)
        is_kept = response.status == 200 and is_cacheable(response.headers)
        return _Keeping(response, self, url) if is_kept else response

    def keep(self, url: str, headers: dict[str, str], body: bytes) -> None:
        self._kept.setdefault(url, (self._http.world.clock.now_us, headers, body))
