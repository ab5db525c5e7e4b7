"""The situations that an offload scenario can require.

A mark names something that a run reached, such as an append during an offload. A scenario requires
marks so that it cannot pass without having tested what it is for.
"""

from wavetank.protocols.workload import Mark

_PUBLISHED = ("published-layout",)
_UPGRADE = ("takeover",)

MARKS = {
    "offload-committed": Mark("An offload took messages out of hot state", ("offload",)),
    "backlog-committed": Mark("One offload moved several segments", _PUBLISHED),
    "append-during-offload": Mark("An append committed while a reservation stood", _PUBLISHED),
    "view-with-archive": Mark(
        "A reader rebuilt a conversation that had cold messages", ("offload",)
    ),
    "read-between-writes": Mark(
        "A shared handler read state that the lock holder had half written",
        ("shared-reader", "several-writes"),
    ),
    "lazy-fallback": Mark(
        "State exceeded the eager limit, so a snapshot was partial", ("large-state", "eager-reads")
    ),
    "retry-met-result": Mark("A retry met a call that had already completed"),
    "retry-joined-call": Mark("A retry met a call that was still running"),
    "journal-replayed": Mark("A handler replayed its journal"),
    "attempt-lost-after-a-write": Mark(
        "An attempt ended early, with some of its writes applied", ("state",)
    ),
    "killed-after-a-write": Mark(
        "An invocation was killed with some of its writes applied", ("state",)
    ),
    "server-recovered-call": Mark("A restarted server took up an unfinished invocation"),
    "invocation-suspended": Mark("A waiting handler was suspended", ("lazy-reads", "storage")),
    "invocation-paused": Mark("An invocation used up its attempts"),
    "private-handler-refused": Mark(
        "The ingress refused a private handler", ("published-handlers",)
    ),
    "abandoned-write-landed": Mark(
        "A write of an aborted attempt still took effect", ("storage", "background-writes")
    ),
    "storage-hung": Mark(
        "An archive call was held while the archive hung", ("offload", "slow-archive")
    ),
    "unsynced-data-dropped": Mark(
        "A power loss met data that was not synced", ("disk", "own-files")
    ),
    "write-acknowledgement-lost": Mark(
        "The store kept a write that its caller took for failed", ("object-store",)
    ),
    "late-write-over-object": Mark(
        "A late write landed on an object that a retry had stored", ("object-store",)
    ),
    "took-over-archive": Mark("The upgrade met a conversation with cold segments", _UPGRADE),
    "took-over-miscount": Mark("The upgrade met a sequence number that was too low", _UPGRADE),
    "took-over-reservation": Mark("The upgrade met an unfinished offload", _UPGRADE),
    "took-over-moved-archive": Mark(
        "The upgrade met the empty key's files, which have no directory of their own", _UPGRADE
    ),
}
