JSON = {"content_type": "application/json"}
CLOSE = {"stream_closed": "true"}
BASE = "/pipes/demo/uppercase"
SESSION = f"{BASE}/invocations/s"
INBOX, OUTBOX = f"{SESSION}/streams/inbox", f"{SESSION}/streams/outbox"


def to_the_end(http, slot):
    """Waits until a slot has ended, and reads all of it."""
    offset = "-1"
    for _ in range(1_000):
        headers = http("GET", f"{slot}?live=long-poll&offset={offset}").headers
        if "stream-closed" in headers:
            return http("GET", slot)
        offset = headers["stream-next-offset"]
    raise AssertionError(f"{slot} does not end")


def in_fork(path, fork="f"):
    return path.replace("/invocations", f"/forks/{fork}/invocations")
