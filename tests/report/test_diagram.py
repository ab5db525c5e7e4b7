"""The space-time diagram, and the figures."""

import base64
import io
import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

import wavetank
from wavetank import plots
from wavetank.report.diagram import diagram_html, layout
from wavetank.search.failure import Failure
from wavetank.search.story import Line
from wavetank.sim.happenings import Changed, Ended, Noted, Restarted, Started, Struck
from wavetank.sim.trace import NETWORK, Trace

RELEASED = Path(__file__).parents[1] / "released"
WITHOUT_EVENTS = Failure.load(RELEASED / "without-events.json")
TEXTS = ["旅行 🧳", "שלום עולם", "W" * 90, "<script>$x^$</script>"]

# Each line of text that leaves the page, or that lies on another.
MISPLACED = """() => {
    const boxes = [], walker = document.createTreeWalker(document.documentElement, 4)
    while (walker.nextNode()) {
        const range = document.createRange(), text = walker.currentNode.data.trim()
        range.selectNode(walker.currentNode)
        if (text) for (const box of range.getClientRects()) boxes.push([text, box])
    }
    const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]) > 2
    const meet = (a, b) => shared(a, b, "left", "right") && shared(a, b, "top", "bottom")
    const isOut = box => box.left < 0 || box.right > innerWidth
    return boxes.filter(([, box]) => isOut(box) || boxes.some(([, b]) => b != box && meet(box, b)))
        .map(([text]) => text)
}"""


def torn_read():
    """A read overlaps a write, whose server crashes."""
    trace = Trace()
    add = trace.add
    sent = add(0, "writer", "append m1", Started())
    add(1_000, "server", "append m1", Noted("POST"), sent)
    wrote = add(2_000, "server", "append m1", Changed("set data"))
    crash = add(2_000, "server", "append m1", Struck("crashes", "server-crash", True))
    add(3_000, "server", "", Restarted())
    asked = add(4_000, "reader", "read r1", Started())
    read = add(5_000, "server", "read r1", Changed("get data"), asked)
    seen = add(9_000, "reader", "read r1", Ended("read", "r1", "[]"), read)
    story = [
        Line("server", "append m1", "set data", event=wrote),
        Line("server", "append m1", "crashes", fault=True, event=crash),
        Line("server", "read r1", "get data", event=read, harm="half a write", code="a.py:3"),
        Line("reader", "read r1", "[]", event=seen),
    ]
    return replace(WITHOUT_EVENTS, story=story, events=trace.events)


def crowded(lanes):
    """So many nodes, with awkward names and texts."""
    trace, story = Trace(), []
    for index in range(1, lanes):
        text = TEXTS[index % len(TEXTS)]
        node, call = f"{text} {index}", f"put {index} {text}"
        sent = trace.add(index, node, call, Started())
        heard = trace.add(index, "server", call, Changed(text), sent)
        ended = trace.add(index, node, call, Ended("put", text, text), heard)
        story.append(Line("server", call, text, event=heard, harm=text, code=text))
        story.append(Line(node, call, text, event=ended))
    return replace(WITHOUT_EVENTS, story=story, events=trace.events, headline=" ".join(TEXTS))


def arrows(drawn):
    return [tuple(drawn.lanes[drawn.rows[row].lane] for row in rows) for rows in drawn.messages]


@pytest.fixture(scope="module")
def page():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield browser.new_context(offline=True).new_page()
        browser.close()


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(RELEASED / "written.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_it_shows_messages_overlap_outages_the_harm_and_the_witness():
    drawn = layout.of_failure(torn_read())
    steps = [(row.number, drawn.lanes[row.lane], row.shape) for row in drawn.rows if row.shape]
    assert steps == [
        (1, "server", "step"),
        (2, "server", "fault"),
        (3, "server", "harm"),
        (4, "reader", "witness"),
    ]
    assert arrows(drawn) == [("writer", "server"), ("reader", "server"), ("server", "reader")]
    [append, read], [outage] = drawn.calls, drawn.outages
    assert append.first < outage.first < outage.last < read.first < read.last < append.last
    page = diagram_html(torn_read())
    for words in "the harm: half a write", "a.py:3", "the violation shows<", "took 5 ms":
        assert words in page
    assert "append m1 is under way from step 1 to 4" in page


@pytest.mark.parametrize(
    ("arrives", "expected"),
    [(True, [("client", NETWORK), (NETWORK, "server")]), (False, [("client", NETWORK)])],
)
def test_a_message_goes_on_from_the_network_only_if_it_arrives(arrives, expected):
    trace = Trace()
    sent = trace.add(0, "client", "put m1", Started())
    fault = trace.add(1, NETWORK, "put m1", Struck("strikes", "delay" if arrives else "drop"))
    if arrives:
        last = trace.add(2, "server", "put m1", Changed("set"), sent)
    else:
        last = trace.add(2, "client", "put m1", Ended("put", "m1", "no answer"))
    assert arrows(layout.of_trace(trace.events, [fault, last])) == expected


def test_the_legend_has_only_what_is_drawn():
    assert layout.of_failure(WITHOUT_EVENTS).legend == ["step", "fault", "witness"]
    assert "holds no trace" in diagram_html(WITHOUT_EVENTS)
    assert "the node is down" in diagram_html(torn_read())
    assert "the node is down" not in diagram_html(crowded(2))


def test_a_story_that_is_empty_or_very_long_says_what_is_left_out():
    assert "no step to draw" in diagram_html(replace(WITHOUT_EVENTS, story=[]))
    assert plots.diagram(replace(WITHOUT_EVENTS, story=[]))._repr_html_()
    page = diagram_html(replace(WITHOUT_EVENTS, story=WITHOUT_EVENTS.story * 100))
    assert "Only the last 150 of 700 steps" in page
    assert len(page.encode()) < 100_000


def test_the_steps_of_every_released_failure_match_its_story(released):
    files = [path for path in released.rglob("*.json") if b"wavetank-failure" in path.read_bytes()]
    failures = [WITHOUT_EVENTS, *map(Failure.load, files)]
    assert any(each.requests for each in failures)
    for failure in failures:
        drawn = layout.of_failure(failure)
        steps = [(row.number, row.what, row.result) for row in drawn.rows if row.shape]
        assert steps == [(n, line.what, line.result) for n, line in enumerate(failure.story, 1)]
        assert len(diagram_html(failure).encode()) < 50_000


@pytest.mark.parametrize("width", [390, 1280])
def test_no_text_is_clipped_or_overlaps_and_each_mark_is_beside_its_step(page, width):
    plain = replace(crowded(1), story=[Line(f"client-{n}", "put", "ok") for n in range(8)])
    failures = torn_read(), WITHOUT_EVENTS, plain, crowded(2), crowded(5), crowded(10)
    page.set_viewport_size({"width": width, "height": 800})
    page.set_content("<!doctype html><meta charset=utf-8>" + "".join(map(diagram_html, failures)))
    assert page.evaluate(MISPLACED) == []
    assert all(text in page.inner_text("body") for text in TEXTS)
    assert page.locator("script").count() == 0
    middles = "all => all.map(e => e.getBoundingClientRect()).map(box => box.y + box.height / 2)"
    marks = page.eval_on_selector_all(".wt-grid > svg polygon", middles)
    assert marks == pytest.approx(page.eval_on_selector_all(".wt-row > b", middles), abs=2)
    assert len(marks) == sum(len(each.story) for each in failures)


def test_figures_show_any_script_as_typed_and_clip_nothing(page, released, tmp_path):
    result = wavetank.load(shutil.copytree(released / "gate", tmp_path / "gate"))
    sent = {"epoch": 2**53, "seq": 0, "outcome": "fenced"}
    forked = {"sub_offset": 2, "source_deleted": True, "fork_deleted": False}
    sample = {
        "tuples": [{"stream": text, "producer": text, **sent} for text in TEXTS[::-1] + TEXTS[:1]],
        "lag": [{"reader": t, "seconds": s, "behind": s} for t in TEXTS for s in range(3)],
        "forks": [{"source": TEXTS[n], "fork": TEXTS[n + 1], **forked} for n in range(3)],
    }
    series = json.loads((result.folder / "series.json").read_text()) | {"streams/producers": sample}
    (result.folder / "series.json").write_text(json.dumps(series))
    figures = [draw(result) for draw in (plots.tuples, plots.lag, plots.fork_tree)]
    assert "Only the 3 busiest of 4 producers" in figures[0].caption
    assert "Fenced:" in figures[0].caption
    assert "Duplicate:" not in figures[0].caption
    for figure in *figures, plots.diagram(crowded(5)):
        svg = base64.b64decode(re.search(r'base64,([^"]+)', figure._repr_html_())[1]).decode()
        page.set_viewport_size({"width": round(figure.get_figwidth() * 96), "height": 800})
        page.set_content(f'<body style="margin:0">{svg[svg.index("<svg") :]}')
        assert page.evaluate(MISPLACED) == [], figure
        shown = " ".join(page.locator("text").all_text_contents())
        assert ("旅行 🧳" in shown, "$x^$" in shown, "\\u" in shown) == (True, True, False)


def test_the_matplotlib_diagram_has_the_same_lanes_and_steps():
    [axes] = (figure := plots.diagram(torn_read())).axes
    figure.savefig(picture := io.BytesIO(), format="png")
    assert picture.getvalue().startswith(b"\x89PNG")
    assert [name.get_text() for name in axes.get_xticklabels()] == ["writer", "reader", "server"]
    texts = [each.get_text() for each in axes.texts]
    assert [text for text in texts if text.isdigit()] == ["1", "2", "3", "4"]
    assert "read r1: get data  [the harm: half a write]  at a.py:3" in texts
