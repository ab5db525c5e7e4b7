"""Stream-Seq, claiming an epoch and closing twice, against our server."""

import contextlib
from itertools import product

import pytest

from tests.streams.in_process import served
from tests.streams.test_client import URL, Script, kind_of
from tests.support import simulated
from wavetank_impl.streams import ByteWriter, DurableStreamError, Retry

BYTES = "application/octet-stream"
HARMLESS = "refused", "rate-limited"
EARLIER = {"none": [], "one append": [0], "two appends": [0, 0], "a later epoch": [5]}


def writer(server, retries=5, **options):
    retry = Retry(retries, first_delay=0)
    return ByteWriter(URL, producer_id="p", retry=retry, transport=server, **options)


async def with_an_earlier_writer(server, epochs):
    await server.handle().create(BYTES)
    earlier = writer(server, epoch=max(epochs, default=0))
    for _ in epochs:
        await earlier.append(b".")
    return earlier


@served
async def test_a_stream_seq_that_is_too_low_is_refused_and_the_writer_goes_on(server):
    await server.handle().create(BYTES)
    ours = writer(server)
    server.mishaps = ["answer lost"]
    assert (await ours.append(b"a", stream_seq="09")).duplicate
    for too_low in "09", "08":
        assert await kind_of(ours.append(b"x", stream_seq=too_low)) == "sequence-conflict"
    assert not (await ours.append(b"b", stream_seq="10")).duplicate
    assert await server.read() == b"ab"


@served
async def test_a_writer_takes_no_epoch_unless_asked_to(server):
    await with_an_earlier_writer(server, [5])
    ours = writer(server)
    assert (await kind_of(ours.append(b"x")), ours.epoch) == ("fenced", 0)


@pytest.mark.parametrize("mishap", [None, *HARMLESS])
@pytest.mark.parametrize(
    ("epochs", "claimed"), list(zip(EARLIER.values(), [0, 1, 1, 6], strict=True)), ids=EARLIER
)
@served
async def test_a_claim_takes_the_next_epoch(server, epochs, claimed, mishap):
    await with_an_earlier_writer(server, epochs)
    server.mishaps = [mishap]
    ours = writer(server, auto_claim=True)
    await ours.append(b"a")
    await ours.append(b"b")
    assert (ours.epoch, await server.read()) == (claimed, b"." * len(epochs) + b"ab")


@pytest.mark.parametrize("retries", [0, 5])
@pytest.mark.parametrize("epochs", EARLIER.values(), ids=EARLIER)
@served
async def test_a_claim_never_repeats_an_append_or_acknowledges_a_lost_one(server, epochs, retries):
    for mishaps in product([None, "refused", "request lost", "answer lost"], repeat=3):
        await with_an_earlier_writer(server, epochs)
        server.mishaps = list(mishaps)
        ours, receipt = writer(server, retries, auto_claim=True), None
        for _ in range(5):
            with contextlib.suppress(DurableStreamError):
                receipt = await (ours.retry_pending() if ours.pending else ours.append(b"a"))
                break
        server.mishaps = []
        assert (await server.read()).count(b"a") in ([1] if receipt else [0, 1]), mishaps
        # Only a loss in the epoch that it has guessed can leave it in doubt.
        first_sent = next((each for each in mishaps if each != "refused"), None)
        assert receipt or first_sent, mishaps
        await server.handle().delete()


@served
async def test_a_writer_that_was_taken_over_does_not_claim_back(server):
    await server.handle().create(BYTES)
    first, second = writer(server, auto_claim=True), writer(server, 0, auto_claim=True)
    await first.append(b"a")
    server.mishaps = [None, "answer lost"]
    assert await kind_of(second.append(b"b")) == "transport"
    await writer(server, auto_claim=True).append(b"c")
    assert await kind_of(first.append(b"x")) == "fenced"
    assert await kind_of(second.retry_pending()) == "fenced"
    assert await server.read() == b"abc"


@served
async def test_a_claim_does_not_take_the_close_of_another_for_its_own(server):
    await server.handle().create(BYTES)
    await writer(server).append(b"theirs", close=True)
    assert await kind_of(writer(server, auto_claim=True).append(b"x", close=True)) == "closed"


@pytest.mark.parametrize(("epoch", "requests"), [(1, 10), (2**53 - 1, 1)])
@simulated
async def test_a_claim_gives_up(epoch, requests):
    script = Script((403, {"producer-epoch": str(epoch)}))
    assert await kind_of(writer(script, auto_claim=True).append(b"x")) == "fenced"
    assert len(script.sent) == requests


@served
async def test_a_close_can_be_repeated_but_not_changed(server):
    await server.handle().create(BYTES)
    ours = writer(server)
    receipt = await ours.append(b"last", close=True)
    assert [await ours.close(), await ours.append(b"last", close=True)] == [receipt] * 2
    assert await kind_of(ours.append(b"other", close=True)) == "invalid-request"
    assert await server.read() == b"last"
