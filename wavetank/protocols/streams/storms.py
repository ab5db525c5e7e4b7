"""Noticing a client library that answers a final refusal by asking again at once, without end.

Such a call never returns, and would use up all the steps of its run before that showed.
"""

from wavetank_model.streams.history import Exchange

MOST_REPEATS = 100  # far more than any limit on retries that leaves out the pause
_WITHIN_SECONDS = 2


class Storms:
    def __init__(self) -> None:
        self._rows: dict[str, list[Exchange]] = {}  # by step: its latest refusals, all alike

    def is_one(self, answer: Exchange) -> bool:
        """Hears each answer that a library gets."""
        row = self._rows.setdefault(answer.name, [])
        if row and _gist(row[-1]) != _gist(answer):
            row.clear()
        if answer.status is None or answer.status == 429 or not 400 <= answer.status < 500:
            return False
        row.append(answer)
        if len(row) < MOST_REPEATS:
            return False
        return answer.start - row[-MOST_REPEATS].start < _WITHIN_SECONDS


def _gist(answer: Exchange) -> tuple[object, ...]:
    return answer.method, answer.headers, answer.body, answer.status
