"""Where the protocol leaves a choice, a server may declare its own, and is then held to it."""

from collections.abc import Mapping
from typing import NamedTuple


class Choice(NamedTuple):
    question: str
    answers: tuple[str, ...]  # with no declaration, any of them is allowed at any time


# The reference server gives the first answer to each.
CHOICES = {
    "stream_seq": Choice("Among whose appends must `Stream-Seq` grow (5.2)", ("stream", "writer")),
    "closed_stream": Choice(
        "Whether a closed stream says so before it looks at a tuple or a content type (5.2)",
        ("checked-first", "checked-last"),
    ),
    "closing_retry": Choice(
        "The answer when the tuple that closed a stream comes again (5.2.1)",
        ("duplicate", "refused"),
    ),
    "unknown_producer": Choice(
        "The answer to a new producer that starts above sequence 0 (5.2.1)",
        ("refused", "accepted"),
    ),
    "repeated_put": Choice(
        "The offset in the 200 to a repeated PUT (5.1)", ("tail", "initial-content")
    ),
    "charset": Choice(
        "Whether a repeated PUT must repeat the parameters of its content type (5.1)",
        ("ignored", "compared"),
    ),
    "ttl_with_deadline": Choice(
        "The answer to a PUT with both `Stream-TTL` and `Stream-Expires-At` (5.1)",
        ("refused", "accepted"),
    ),
    "head_expiry": Choice(
        "Whether a HEAD states its stream's TTL or deadline (5.5)", ("stated", "optional")
    ),
    "waiting_reader": Choice(
        "What a live read does to a TTL while it waits (5.1)", ("keeps-alive", "lets-expire")
    ),
    "closed_source": Choice("The answer to a fork of a closed stream (4.2)", ("forked", "refused")),
    "expired_source": Choice(
        "Whether forks hold a source that has expired, so that it answers 410 (4.2)",
        ("held", "dropped"),
    ),
    "clean_up": Choice(
        "When a deleted source goes, once its last fork is deleted (4.2)", ("at-once", "later")
    ),
    "access": Choice(
        "Whether a request may get 401, or a 403 that fences no producer (12.1)",
        ("open", "restricted"),
    ),
}


def problem_with(choices: Mapping[str, object]) -> str | None:
    """What is wrong with a server's declarations, if anything."""
    for name, answer in choices.items():
        if name not in CHOICES:
            return f"there is no choice `{name}`; the choices are {', '.join(CHOICES)}"
        if answer not in CHOICES[name].answers:
            answers = " or ".join(f'"{each}"' for each in CHOICES[name].answers)
            return f"the choice `{name}` is {answers}, and not {answer!r}"
    return None
