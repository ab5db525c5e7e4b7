"""The uppercase example, which `wavetank serve sessions` serves."""

from wavetank_impl.sessions.declare import Agent, Stream

pipe = Agent("/pipes/{name}")


@pipe.method(
    "/uppercase",
    slots={"input": "inbox", "$result": "outbox"},
    max_readers=8,
    max_appends_per_second=25,
)
async def uppercase(input: Stream[str]) -> Stream[str]:
    async for item in input:
        yield item.upper()
