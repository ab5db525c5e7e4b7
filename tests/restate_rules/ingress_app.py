"""The application that the probes of the ingress call, on either server."""

from datetime import timedelta

import restate
from restate.serde import BytesSerde

desk = restate.Service("Desk")
box = restate.VirtualObject("Box")
flow = restate.Workflow("Flow")
SERVICES = [desk, box, flow]


@desk.handler()
async def echo(ctx, text: str) -> str:
    return text


@desk.handler()
async def untyped(ctx, anything):
    return anything


@desk.handler()
async def nothing(ctx) -> None:
    pass


@desk.handler(
    accept="image/*", content_type="image/png", input_serde=BytesSerde(), output_serde=BytesSerde()
)
async def picture(ctx, content):
    return content


@desk.handler()
async def headers(ctx) -> dict:
    return dict(ctx.request().headers)


@desk.handler()
async def fail(ctx, code: int):
    raise restate.TerminalError("no", code, metadata={"why": "asked"} if code == 422 else None)


@desk.handler(ingress_private=True)
async def private(ctx):
    pass


@desk.handler(idempotency_retention=timedelta(0), journal_retention=timedelta(0))
async def forgetful(ctx) -> int:
    return 1


@box.handler()
async def add(ctx) -> list:
    count = 1 + (await ctx.get("count") or 0)
    ctx.set("count", count)
    return [ctx.key(), count]


@box.handler()
async def wait(ctx):
    name, answer = ctx.awakeable()
    ctx.set("awakeable", name)
    return await answer


@box.handler(kind="shared")
async def awakeable(ctx):
    return await ctx.get("awakeable")


@flow.main()
async def run(ctx):
    return await ctx.promise("go").value()


@flow.handler()
async def go(ctx, text: str):
    await ctx.promise("go").resolve(text)
