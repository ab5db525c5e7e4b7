"""Why an invocation has not ended."""

from wavetank.systems.restate.invocation import Invocation


def explain(invocation: Invocation) -> str:
    if invocation.status == "queued" and invocation.object.holder:
        return f"{invocation.topic} waits for the lock, and {explain(invocation.object.holder)}"
    text = f"{invocation.topic} is {invocation.status}"
    if invocation.setback:
        return f"{text} after {invocation.attempts} attempts: {invocation.setback.failure.message}"
    return text
