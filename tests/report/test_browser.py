"""The page in Chromium, offline, at the widths of a phone and of a desktop."""

import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.report.made_up import LOST, STUCK, TWICE, Bug, campaign_of
from tests.report.pages import page_of

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium"),
]

RELEASED = Path(__file__).parents[1] / "released/written.tar.gz"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

# Clicks one link to each address, and returns those whose target is then not in view.
DEAD_LINKS = """() => {
  const links = new Map([...document.links].map(link => [link.getAttribute("href"), link]));
  const dead = [...links].filter(([address, link]) => {
    if (!address.startsWith("#")) return true;
    link.click();
    const target = document.querySelector(":target");
    const box = target?.getBoundingClientRect();
    return `#${target?.id}` != address || !box.height || box.top < -1 || box.top > innerHeight;
  });
  const ids = [...document.querySelectorAll("[id]")].map(each => each.id);
  const doubled = ids.filter((id, place) => ids.indexOf(id) != place && !id.startsWith("wt-"));
  return [links.size, [...dead.map(([address]) => address), ...doubled]];
}"""

# Returns each text that leaves the page, or the cell or box that holds it, or that is too small.
MISPLACED_TEXT = """() => {
  document.querySelectorAll("details").forEach(each => each.open = true);
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange(), wrong = [];
  let count = 0;
  while (texts.nextNode()) {
    const text = texts.currentNode, parent = text.parentElement;
    range.selectNodeContents(text);
    const box = range.getBoundingClientRect();
    if (!text.data.trim() || !box.width) continue;
    count++;
    let holder = parent;
    while (getComputedStyle(holder).display.startsWith("inline")) holder = holder.parentElement;
    const room = holder.getBoundingClientRect();
    const leaves = (outer) => box.left < outer.left - 1 || box.right > outer.right + 1;
    const isCut = box.bottom > room.bottom + 3 || getComputedStyle(holder).overflow != "visible";
    const isTiny = parseFloat(getComputedStyle(parent).fontSize) < 10.5;
    const isOut = leaves(room) || leaves({left: 0, right: innerWidth});
    if (isOut || isCut || isTiny) wrong.push(text.data.trim());
  }
  return [count, wrong, document.documentElement.scrollWidth];
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def pages(nasty, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")

    def renamed(scenario):
        return replace(scenario, name=f"{'長' * 60}/שלום #{scenario.name[8:]}{'x' * 90}")

    everywhere = {f"offload/{name}": [] for name in ("crashes", "operator", "burst", "upgrade")}
    campaign_of(folder / "inconclusive", everywhere, range(1), ["drop", LOST], change=renamed)
    kinds = [Bug(LOST, f"{word} {'é' * 99}", range(n, n + 1)) for n, word in enumerate("abcde")]
    twice = Bug(TWICE, "مرحبا 旅行 🧳", range(9), "twice: commit")
    before = {"offload/crashes": [Bug(STUCK, "It stops.")], "offload/burst": [twice]}
    campaign_of(folder / "before", before | {"offload/upgrade": [Bug(STUCK, "Never.")]})
    now = {"offload/crashes": [*kinds, twice], "offload/burst": [twice]}
    campaign_of(folder / "now", now)
    with tarfile.open(RELEASED) as archive:
        archive.extractall(folder, [m for m in archive if "gate/" in m.name], filter="data")
    return {
        "failing": nasty / "report.html",
        "passing": Path(__file__).parents[2] / "reports/sample-passing/report.html",
        "inconclusive": page_of(folder / "inconclusive"),
        "baseline": page_of(folder / "now", folder / "before"),
        "released": page_of(folder / "gate"),
    }


@pytest.mark.parametrize("name", ["failing", "passing", "inconclusive", "baseline", "released"])
def test_every_link_leads_somewhere_and_all_text_is_in_its_place(browser, pages, name):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        for width in 390, 1280:
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(pages[name].as_uri())
            addresses, dead = page.evaluate(DEAD_LINKS)
            texts, misplaced, page_width = page.evaluate(MISPLACED_TEXT)
            assert (dead, misplaced, page_width) == ([], [], width)
            assert (addresses > 15, texts > 200) == (True, True)


def test_those_checks_find_a_dead_link_and_text_that_overflows(browser):
    with browser.new_context(offline=True, viewport={"width": 390, "height": 800}) as context:
        page = context.new_page()
        page.goto("data:text/html,<a href=%23gone>a link</a><p style=width:9px>overflowing</p>")
        assert page.evaluate(DEAD_LINKS)[1] == ["#gone"]
        assert page.evaluate(MISPLACED_TEXT)[1] == ["overflowing"]


def test_the_page_opens_offline_with_no_script_and_shows_text_as_typed(browser, nasty):
    problems, requests = [], []
    with browser.new_context(offline=True, viewport={"width": 390, "height": 800}) as context:
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := (nasty / "report.html").as_uri())
        images = page.eval_on_selector_all("img", "all => all.map(i => [i.width, i.alt])")
        text, scripts = page.inner_text("body"), page.locator("script").count()
        page.get_by_role("link", name="problem 1", exact=True).first.click()
        problem = page.locator(":target")
        steps = problem.locator("> .story tbody th").all_inner_texts()
        drawn = problem.locator("figure .wt-row > b").all_inner_texts()
    assert (problems, requests, scripts) == ([], [url], 0)
    assert images
    assert all(width > 300 and alt for width, alt in images)
    assert text.index("FAIL") < text.index("<script>window.hacked=1</script>|$x^$")
    assert "旅行 🧳 שלום" in text
    assert steps == drawn != []
