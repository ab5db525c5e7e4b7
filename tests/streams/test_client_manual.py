"""The manual's examples of the client and of a cancel, on real servers."""

import re
import subprocess
import sys
from pathlib import Path

from tests.servers import ours

DOCS = Path(__file__).parents[2] / "docs"


def example(page, language, holding, server):
    blocks = re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    [code] = [each for each in blocks if holding in each]
    assert "localhost:4437" in code
    return code.replace("localhost:4437", server.url.removeprefix("http://"))


def test_the_first_example_prints_what_it_wrote(tmp_path):
    with ours(tmp_path, "streams") as server:
        command = [sys.executable, "-c", example("streams.md", "python", "import", server)]
        assert subprocess.check_output(command, text=True, timeout=120) == "['a', 'b']\n"


def test_a_head_shows_a_cancel(tmp_path):
    with ours(tmp_path, "sessions") as server:
        script = example("sessions.md", "sh", "DELETE", server)
        output = subprocess.check_output(["sh", "-ec", script], text=True, timeout=120)
    assert {"stream-closed: true", "stream-cancelled: true"} <= set(output.lower().splitlines())
