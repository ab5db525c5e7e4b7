import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

import wavetank
from tests.support import wavetank as command
from wavetank import plots

ROOT = Path(__file__).parents[2]
NASTY = "<script>window.hacked=1</script>|$x^$\\frac{\x01\x1b[2J```會"
HANDLERS = f"""
import restate
chat = restate.VirtualObject("Chat")
@chat.handler()
async def append(ctx, message: str) -> None: ...
@chat.handler(kind="shared")
async def history(ctx) -> list:
    raise restate.TerminalError({NASTY!r})
"""


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    """The result of a gate on handlers whose error text would break any naive page."""
    folder = tmp_path_factory.mktemp("nasty")
    (folder / "mine.py").write_text(HANDLERS, encoding="utf-8")
    tested = "offload/crashes", "--handlers", "mine.py:chat", "--seeds", 1
    done = command("gate", *tested, "--out", "out", cwd=folder)
    assert (done.returncode, done.stderr, "\x1b" in done.stdout) == (1, "", False)
    return (folder / "out").rename(folder / "moved")


def test_text_stays_text_in_xml_and_markdown(nasty):
    assert "<script>" in ElementTree.parse(nasty / "junit.xml").find(".//failure").text
    pieces = (nasty / "summary.md").read_text(encoding="utf-8").split("````")
    stories, around = "".join(pieces[1::2]), "".join(pieces[::2])
    assert ("<script>" in stories, "<script>" in around) == (True, False)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_opens_offline_with_no_error_and_runs_no_script(nasty):
    problems, requests = [], []
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_context(offline=True).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := (nasty / "report.html").as_uri())
        images = page.eval_on_selector_all("img", "all => all.map(i => [i.naturalWidth, i.alt])")
        text, scripts = page.inner_text("body"), page.locator("script").count()
        browser.close()
    assert (problems, requests, scripts) == ([], [url], 0)
    assert len(images) >= 3
    assert all(
        width > 500 and alt and not alt.startswith("No description") for width, alt in images
    )
    assert text.index("FAIL") < text.index("<script>window.hacked=1</script>|$x^$")


def test_a_moved_result_loads_as_tidy_tables(nasty):
    result = wavetank.load(nasty)
    assert set(result.runs.outcome) == {"violation"}
    assert set(result.violations.invariant) == {each.invariant for each in result.failures}
    assert result.runs.faults.sum() == result.faults["count"].sum()
    assert set(result.operations.action) == {"append", "history"}
    assert "FAIL" in result._repr_html_()
    assert "subject" in plots.difference(result, wavetank.load(ROOT / "reports/sample"))
    assert "Every trace is the same" in plots.difference(result, result)


def test_an_empty_partial_or_foreign_folder_gets_a_clear_message(cli):
    def refusal():
        refused = cli("report", "out")
        assert refused.status == 2
        return refused.err

    assert "is not a folder" in refusal()
    Path("out").mkdir()
    assert "holds no result" in refusal()
    cli("run", "streams/close", "--seeds", 3, "--out", "out")
    result = Path("out/result.json").read_text()
    Path("out/marks.csv.gz").write_bytes(Path("out/marks.csv.gz").read_bytes()[:30])
    assert "partial: the table marks cannot be read" in refusal()
    Path("out/result.json").write_text(json.dumps(json.loads(result) | {"format": 99}))
    assert "reads format 1, not 99" in refusal()
    Path("out/result.json").write_text("[1]")
    assert "is not a result of wavetank" in refusal()
    Path("out/result.json").unlink()
    assert "still runs, or was killed" in refusal()
