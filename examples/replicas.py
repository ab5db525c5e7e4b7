"""A protocol of your own: a primary that copies each write to a backup, which serves the reads.

wavetank run examples/replicas.toml                                        # finds the bug
wavetank run examples/replicas.toml --system examples/replicas.py:Repaired
"""

import contextlib

import wavetank


class Primary:
    def __init__(self, call):
        self.call, self.version = call, 0

    async def write(self):
        self.version += 1
        version = self.version
        while True:
            with contextlib.suppress(TimeoutError):
                await self.call("backup", "copy", version, timeout=0.2)
                return version


class Backup:
    version = 0

    async def copy(self, version):
        self.version = version  # the bug: a late copy overwrites a newer one

    async def read(self):
        return self.version


class CarefulBackup(Backup):
    async def copy(self, version):
        self.version = max(self.version, version)


class Replicas(wavetank.System):
    faults = ("delay", "drop", "duplicate", "partition", "server-pause")
    backup = Backup

    def start(self):
        self.serve("primary", Primary)
        self.serve("backup", self.backup)


class Repaired(Replicas):
    backup = CarefulBackup


class NoStaleRead(wavetank.Check):
    """A read sees every write that was acknowledged before it began."""

    name = "no-stale-read"

    def judge(self, history):
        answered = [call for call in history if call.outcome == "ok"]
        writes = [call for call in answered if call.action == "write"]
        for read in (call for call in answered if call.action == "read"):
            earlier = [write for write in writes if write.end < read.start]
            if newest := max(earlier, key=lambda write: write.result, default=None):
                yield self.held(1)
                if read.result < newest.result:
                    expected, got = f"version {newest.result} or later", f"version {read.result}"
                    headline = "A read goes back in time."
                    yield self.broken(headline, "", newest, read, expected=expected, got=got)


class WritesAndReads(wavetank.Workload):
    talks_to = Replicas
    checks = (NoStaleRead(),)
    defaults = {"steps": 12}

    def steps(self, random):
        for number in range(1, self.settings.steps + 1):
            action = random.choice(["write", "read"])
            client = f"client-{random.randint(1, 3)}"
            yield wavetank.Step(client, 20 * number, action, f"{action[0]}{number}")

    async def perform(self, step):
        node = "primary" if step.action == "write" else "backup"
        return await self.system.call(node, step.action)

    async def finish(self):
        await self.do("read")
