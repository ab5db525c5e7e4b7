"""Partial servers with one bug each. All but the bug is as in `patchwork`."""

from tests.partial.patchwork import IGNORES, Answer, Patchwork, TwoSlots, factory, with_only


class Reorders(Patchwork):
    def content_in(self, stream, headers, body):
        return super().content_in(stream, headers, body)[::-1]


class Forgets(Patchwork):
    async def __call__(self, scope, receive, send):
        await super().__call__(scope, receive, send)
        if scope["type"] == "lifespan":
            self.streams = {path: s._replace(appends=()) for path, s in self.streams.items()}


class UnsyncedSlots(TwoSlots):
    async def write(self, version, content):
        await self.slots[version % 2].write(0, content)


class NeverSyncs(Patchwork):
    def __init__(self, absent, storage, limits):
        super().__init__(absent, UnsyncedSlots(storage.files), limits)


class HeadFails(Patchwork):
    def head(self, draft, path, headers, body):
        return Answer(500)


class DeleteKeeps(Patchwork):
    def remove(self, draft, path):
        pass


class AnySeqButTheLast(Patchwork):
    def is_out_of_order(self, stream, seq):
        return seq == stream.seq


class EchoesTuples(Patchwork):
    def hold_to_its_turn(self, stream, name, epoch, seq):
        pass


class RefusesAppends(Patchwork):
    def post(self, draft, path, headers, body):
        return Answer(405)


reorders = with_only(kind=Reorders)
forgets = with_only(kind=Forgets, durability="process")
never_syncs = with_only(kind=NeverSyncs, durability="power", takes_files=True)
head_fails = with_only("head", kind=HeadFails)
delete_keeps = with_only("delete", kind=DeleteKeeps)
any_seq_but_the_last = with_only("stream-seq", kind=AnySeqButTheLast)
echoes_tuples = with_only("producer", kind=EchoesTuples)
refuses_appends = with_only(kind=RefusesAppends)

claims_forks = factory({"fork": IGNORES, "sub-offset": IGNORES})
claims_forks.has = ["fork"]

disowns_its_head = with_only("head", kind=HeadFails)
disowns_its_head.lacks = ["head"]
