from dataclasses import dataclass

import pytest

from wavetank_impl.sessions import Agent, DeclarationError, SessionServer, Slot, Stream
from wavetank_impl.streams import Secret


@dataclass
class Mixed:
    words: Stream[str]
    count: int


async def echo(input: Stream[str], tag: str) -> Stream[str]: ...
async def raw(input: Stream[bytes]) -> None: ...
async def no_stream(tag: str) -> str: ...
async def nested(inputs: list[Stream[str]]) -> Stream[str]: ...
async def untyped(input) -> Stream[str]: ...
async def no_item(input: Stream) -> None: ...
async def no_result(input: Stream[str]): ...
async def mixed() -> Mixed: ...
def blocking() -> Stream[str]: ...
async def guarded(input: Stream[str], token: Secret) -> None: ...


@pytest.mark.parametrize(
    ("function", "path", "options", "reason"),
    [
        (echo, "echo", {}, "must look like"),
        (echo, "/{missing}", {}, "{missing} is not a parameter"),
        (echo, "/{input}", {}, "{input} is not a parameter that a URL can carry"),
        (echo, "/{tag}?t={tag}", {}, "used once"),
        (echo, "/invocations", {}, "reserved"),
        (
            echo,
            "/e",
            {"slots": {"output": "x"}},
            "there is no slot output; there are input, $result",
        ),
        (echo, "/e", {"slots": {"input": "x", "$result": "x"}}, "two slots are named x"),
        (echo, "/e", {"slots": {"input": "a/b"}}, "does not match"),
        (echo, "/e", {"slots": {"input": Slot(content_type="image/png")}}, "only a Stream[bytes]"),
        (raw, "/e", {"slots": {"input": Slot(content_type="application/json")}}, "not a type for"),
        (echo, "/e", {"max_readers": 0}, "above 0"),
        (no_stream, "/e", {}, "neither takes nor gives a stream"),
        (nested, "/e", {}, "must be at the top level"),
        (untyped, "/e", {}, "with a type"),
        (no_item, "/e", {}, "needs an item type"),
        (no_result, "/e", {}, "the result has no type"),
        (mixed, "/e", {}, "every field is a stream"),
        (blocking, "/e", {}, "async def"),
    ],
)
def test_a_wrong_declaration_says_why(function, path, options, reason):
    with pytest.raises(DeclarationError, match=f"^{function.__name__}: ") as raised:
        Agent("/agents/{name}").method(path, **options)(function)
    assert reason in str(raised.value)


def test_paths_may_not_clash_and_secrets_must_be_provided():
    agent = Agent("/agents")
    agent.method("/e")(guarded)
    with pytest.raises(DeclarationError, match="another method"):
        agent.method("/e")(echo)
    with pytest.raises(DeclarationError, match="the secret token is not provided"):
        SessionServer([agent])
