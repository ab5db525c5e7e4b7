"""Noticing a client library that meets a final answer by asking again at once, without end.

An answer is final if it is a refusal, or tells a reader that its stream is closed.
Such a call never returns, and would use up all the steps of its run before that showed.
"""

from wavetank_model.streams.history import Exchange

MOST_REPEATS = 100  # far more than any limit on retries that leaves out the pause
_WITHIN_SECONDS = 2


class Storms:
    def __init__(self) -> None:
        self._rows: dict[str, list[Exchange]] = {}  # by step: its latest final answers, all alike

    def is_one(self, answer: Exchange) -> bool:
        """Hears each answer that a library gets."""
        row = self._rows.setdefault(answer.name, [])
        if row and _gist(row[-1]) != _gist(answer):
            row.clear()
        if not (is_refusal(answer) or _ends_a_read(answer)):
            return False
        row.append(answer)
        if len(row) < MOST_REPEATS:
            return False
        return answer.start - row[-MOST_REPEATS].start < _WITHIN_SECONDS


def is_refusal(answer: Exchange) -> bool:
    return answer.status is not None and 400 <= answer.status < 500 and answer.status != 429


def _ends_a_read(answer: Exchange) -> bool:
    says_closed = answer.reply_headers.get("stream-closed", "").lower() == "true"
    return answer.method == "GET" and says_closed


def _gist(answer: Exchange) -> tuple[object, ...]:
    return answer.method, answer.headers, answer.body, answer.status
