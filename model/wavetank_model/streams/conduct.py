"""Judging a client library by its dialogues with a server whose every byte is known."""

from collections.abc import Iterable

from wavetank_model.check import Held, Judgement
from wavetank_model.streams import client_requests, client_results, golem
from wavetank_model.streams import client_rules as rules
from wavetank_model.streams import invariants as harms
from wavetank_model.streams.dialogue import Dialogue
from wavetank_model.verdict import Violation

# Here each needs only the part of a client that could break it.
INVARIANTS = (
    rules.SOUND_REQUESTS,
    harms.NO_LOST_MESSAGE._replace(needs=("writer",)),
    harms.IDEMPOTENT_PRODUCER._replace(needs=("writer",)),
    harms.ATOMIC_APPEND._replace(needs=("closing",)),
    harms.GAPLESS_READ._replace(needs=("reading",)),
    harms.PAYLOAD_INTACT._replace(needs=("data",)),
    harms.TRUE_EOF._replace(needs=("reader",)),
    harms.COMPLETE_CATCH_UP,
    rules.TRUE_RESULTS,
    harms.FAILS_ONLY_FOR_CAUSE,
    harms.EVENTUALLY_DELIVERED,
    rules.GOLEM_CONTRACT,
)


def judge(dialogues: Iterable[Dialogue]) -> Judgement:
    judgement = Judgement()
    for dialogue in dialogues:
        judgement.add(rules.SOUND_REQUESTS.name, Held(len(dialogue.requests)))
        found = _once_each(client_requests.violations(dialogue))
        found += _once_each(client_results.violations(dialogue, judgement.judged))
        # What follows from a breach would only hide its cause.
        found = found or _once_each(client_results.failures(dialogue, judgement.judged))
        if dialogue.terms:
            judgement.add(rules.GOLEM_CONTRACT.name, Held(len(dialogue.uses)))
            found = found or _once_each(golem.violations(dialogue, dialogue.terms))
        judgement.violations += (_with_quirks(each, dialogue) for each in found)
    judgement.violations.sort(key=lambda each: each.time)
    return judgement


def _with_quirks(violation: Violation, dialogue: Dialogue) -> Violation:
    if not dialogue.quirks:
        return violation
    note = f"As the protocol allows, this server {'; '.join(dialogue.quirks.values())}."
    return violation.noting(note)


def _once_each(violations: Iterable[Violation]) -> list[Violation]:
    """A client repeats its mistakes."""
    firsts: dict[str, Violation] = {}
    for violation in violations:
        firsts.setdefault(violation.rule, violation)
    return list(firsts.values())
