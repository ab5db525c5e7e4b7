"""SimPy's clock and event queue, behind plain callbacks."""

from collections.abc import Callable
from typing import Any

import simpy
from simpy.events import NORMAL

MS = 1_000
SECOND = 1_000_000


class _Call(simpy.Event):
    """A timeout that carries its own call; a SimPy process per timer would cost four times more."""

    _ok = True

    def __init__(self, function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        self.callbacks = _FIRE
        self.function = function
        self.arguments = arguments


_FIRE: Any = (lambda call: call.function(*call.arguments),)


class Clock(simpy.Environment):
    _now: int

    @property
    def now_us(self) -> int:
        return self._now

    def after(self, delay_us: int, function: Callable[..., object], *arguments: Any) -> None:
        """Calls that fall due together run in the order in which they were scheduled."""
        self.schedule(_Call(function, arguments), NORMAL, delay_us)
