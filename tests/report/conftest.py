import pytest

from tests.support import wavetank as command

NASTY = f"<script>window.hacked=1</script>|$x^$\\frac{{\x01\x1b[2J```旅行 🧳 שלום {'k' * 150}"
HANDLERS = f"""
import restate
chat = restate.VirtualObject("Chat")
@chat.handler()
async def append(ctx, message: str) -> None: ...
@chat.handler(kind="shared")
async def history(ctx) -> list:
    raise restate.TerminalError({NASTY!r})
"""


@pytest.fixture(scope="session")
def nasty(tmp_path_factory):
    """A gate's result, moved out of its project. Its error text would break any naive page."""
    project = tmp_path_factory.mktemp("project")
    (project / "mine.py").write_text(HANDLERS, encoding="utf-8")
    tested = "offload/crashes", "--handlers", "mine.py:chat", "--seeds", 1
    done = command("gate", *tested, "--out", "out", cwd=project)
    assert (done.returncode, done.stderr, "\x1b" in done.stdout) == (1, "", False)
    return (project / "out").rename(tmp_path_factory.mktemp("downloads") / "an artifact")
