"""Saying how a replay differed, and which of the agent's lines is the likely cause."""

from wavetank.protocols.sessions.apps.elsewhere import Replayed
from wavetank.protocols.sessions.apps.watch import Seen
from wavetank_impl.sessions.replay import Divergence, Output
from wavetank_model.restate import journal_contrast
from wavetank_model.sessions.invariants import ACTIONS_REPLAY_ALIKE, REPLAY_GIVES_SAME
from wavetank_model.verdict import Contrast, Violation, first_difference, quote

_MOST_SUSPECTS = 3
_NO_SUSPECT = (
    "look for a global variable, the order of a set, or state that only an action of `durably` sets"
)


def judge(seen: Seen, replayed: Replayed, time: float, topic: str) -> Violation | None:
    if divergence := seen.divergence or replayed.divergence:
        is_output = isinstance(divergence.replayed, Output)
        headline = "An agent's replay takes other steps than its journal holds."
        if is_output:
            headline = "An agent's replay gives another output than the one that was served."
        contrast = _difference(divergence).noting(_causes(replayed, divergence.operation))
        return REPLAY_GIVES_SAME.broken(time, headline, contrast, topic)
    for number, (label, bound) in replayed.actions.items():
        # With no call to a clock or to chance, a difference may be state that an action keeps.
        if number not in seen.actions or not _suspects(replayed, number):
            continue
        for name, before in seen.actions[number][1].items():
            if bound.get(name, before) != before:
                headline = "After a crash, an action would run again with other values."
                expected = f'{quote(before)}, which the action "{label}" was given'
                got = f"{quote(bound[name])}, in the replay"
                contrast = Contrast(expected, got, _causes(replayed, number))
                return ACTIONS_REPLAY_ALIKE.broken(time, headline, contrast, topic)
    return None


def _difference(divergence: Divergence) -> Contrast:
    _, label, journaled, replayed = divergence
    if isinstance(journaled, Output) and isinstance(replayed, Output):
        at = first_difference(journaled.data, replayed.data)
        slot = label.removeprefix("emit ")
        expected = f"{_told(journaled, at)}, which {slot} was served"
        return Contrast(expected, f"{_told(replayed, at)}, in the replay")
    instead = f'"{replayed}"' if replayed else "no such step"
    return journal_contrast(f'"{label}"', instead)


def _told(output: Output, at: int) -> str:
    """The part of it around the first difference."""
    if not output.data:
        return "its end" if output.ending == "closed" else "a failure"
    start = max(0, at - 24)
    text = output.data[start : start + 72].decode(errors="replace")
    text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return f"{'…' if start else ''}{text}{'…' if len(output.data) > start + 72 else ''}"


def _suspects(replayed: Replayed, operation: int) -> list[str]:
    return [line for line, before in replayed.suspects.items() if before <= operation]


def _causes(replayed: Replayed, operation: int) -> str:
    suspects = _suspects(replayed, operation)[-_MOST_SUSPECTS:]
    lines = [f"outside `durably`: {line}" for line in suspects]
    place = replayed.places.get(operation)
    if place and place not in suspects:
        lines.append(f"it shows at {place}")
    return "\n".join(lines if suspects else [*lines, _NO_SUSPECT])
