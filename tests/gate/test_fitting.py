"""The step summary, within GitHub's limit."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tests.gate.test_gate import LATEST, TORN, configure, no_report  # noqa: F401
from wavetank.gate.fitting import Block, fitted

MIB = 1024 * 1024
HEADING = "## wavetank: fail\n\n"


def story(*lines):
    return Block("```\n", [f"{line}\n" for line in lines], "```\n")


@given(
    st.lists(st.lists(st.text("a旅🧳", max_size=40), max_size=9), max_size=5), st.integers(-9, 900)
)
def test_it_fits_in_bytes_and_is_cut_only_if_it_must_be(stories, max_bytes):
    blocks = [story(*lines) for lines in stories]
    whole, text = HEADING + "".join(map(Block.whole, blocks)), fitted(HEADING, blocks, max_bytes)
    assert len(text.encode()) <= max(max_bytes, 0)
    assert (text == whole) == (len(whole.encode()) <= max_bytes)
    assert text in (whole, "") or "was cut" in text
    assert text.count("```") % 2 == 0


def test_a_huge_story_keeps_its_replay_and_pushes_nothing_out():
    huge, small = story(*["step"] * 10_000, "replay it"), story("short")
    text = fitted(HEADING, [huge, small], 1000)
    assert text.endswith("step\n…\nreplay it\n```\n" + small.whole())


def test_the_gate_keeps_the_whole_file_within_the_limit(cli, monkeypatch):
    waiver = f'[[tool.wavetank.waivers]]\ninvariant = "no-lost-message"\nreason = "{"旅" * MIB}"\n'
    configure(TORN + waiver)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    earlier = b"x" * (MIB - 20_000) + b"\n"
    Path("step.md").write_bytes(earlier)
    assert cli("gate").status == 1
    written = Path("step.md").read_bytes()
    assert len(written) <= MIB
    added = written.removeprefix(earlier).decode()
    assert added.startswith(HEADING + "**This summary was cut")
    assert "wavetank replay" in added
    assert "| fail | offload/crashes |" in added
    assert "旅" * MIB in (LATEST / "summary.md").read_text()
