"""The watchdog, for code that runs in the test's own process."""

import contextlib
from collections.abc import Iterator

from wavetank.errors import BadInput
from wavetank.sim.blame import Unsupported
from wavetank.sim.watchdog import watching


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Code that hangs, exits or leaves the simulator fails its test with an ordinary exception."""
    try:
        with watching():
            yield
    except Unsupported as error:
        raise BadInput(str(error)) from None
