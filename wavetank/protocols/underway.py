"""The steps that clients have begun and not yet ended. A stall is blamed on one of these."""

from wavetank.sim.happenings import Ended, Started
from wavetank.sim.plan import Step
from wavetank.sim.stage import Stage

HARNESS = "harness"  # the client that prepares a run, and looks at what it has left


class Underway:
    def __init__(self, world: Stage) -> None:
        self.world = world
        self.steps: dict[str, Step] = {}  # by topic, oldest first

    def begin(self, step: Step) -> None:
        self.steps[step.topic] = step
        self.world.record(step.client, step.topic, Started())

    def end(self, step: Step, result: str, is_look: bool = False) -> None:
        del self.steps[step.topic]
        self.world.record(step.client, step.topic, Ended(step.action, step.name, result, is_look))
