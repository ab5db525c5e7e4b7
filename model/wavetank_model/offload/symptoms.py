"""Explaining a read that fails or never ends, where the real harm is that messages are gone."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from wavetank_model.check import Answer
from wavetank_model.history import Operation
from wavetank_model.offload.invariants import NO_LOST_MESSAGE
from wavetank_model.offload.ledger import Ledger, append_of, in_order
from wavetank_model.offload.views import NOT_IN_ARCHIVE, Append, Read
from wavetank_model.verdict import Contrast, Violation, excerpt, quote

_MISSING_FILE = re.compile("FileNotFoundError|ENOENT|NoSuchKey")


def telling_losses(
    answers: Iterable[Answer],
    history: Sequence[Operation],
    ledger: Ledger | None,
    acknowledged: Mapping[str, str],
) -> Iterator[Answer]:
    """The same answers, with each such violation told as the loss behind it.

    `acknowledged` gives the conversation of each message, also of those that a run starts with.
    """
    for answer in answers:
        if isinstance(answer, Violation):
            yield _loss_behind(answer, history, ledger, acknowledged) or answer
        else:
            yield answer


def _loss_behind(
    violation: Violation,
    history: Sequence[Operation],
    ledger: Ledger | None,
    acknowledged: Mapping[str, str],
) -> Violation | None:
    read = next((each for each in reversed(history) if each.name in violation.witnesses[-1:]), None)
    if not isinstance(read, Read) or read.outcome == "ok":
        return None
    later = {
        a.message for a in history if isinstance(a, Append) and violation.time < a.end < math.inf
    }
    own = {message for message, key in acknowledged.items() if key == read.conversation}
    due = in_order(own - later)
    assert violation.contrast
    _, got, note = violation.contrast
    gone = ledger.reclaimed - ledger.archived.keys() if ledger else set()
    if lost := [message for message in due if message in gone]:
        headline = NOT_IN_ARCHIVE.format(quote(lost[0]))
        note = f"neither the state nor the archive has {excerpt(lost)}\n{note}".strip()
        contrast = Contrast(excerpt(due, due.index(lost[0])), got, note)
        names = [append_of(lost[0]), read.name]
    elif ledger is None and due and _MISSING_FILE.search(violation.evidence):
        # Where the archive cannot be read, only the error tells.
        headline = "A file of the archive is gone, so the history cannot be read."
        contrast, names = Contrast(excerpt(due), got, note), [read.name]
    else:
        return None
    return NO_LOST_MESSAGE.broken(violation.time, headline, contrast, *names)
