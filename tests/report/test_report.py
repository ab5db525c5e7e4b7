import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import wavetank
from tests.report.made_up import LOST, Bug, campaign_of
from tests.report.pages import page_of
from wavetank import plots

ROOT = Path(__file__).parents[2]


def test_text_stays_text_in_xml_and_markdown(nasty):
    assert "<script>" in ElementTree.parse(nasty / "junit.xml").find(".//failure").text
    pieces = (nasty / "summary.md").read_text(encoding="utf-8").split("````")
    stories, around = "".join(pieces[1::2]), "".join(pieces[::2])
    assert ("<script>" in stories, "<script>" in around) == (True, False)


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
    [found] = campaign_of("out", {"offload/crashes": [Bug(LOST, "It is lost.")]}).found
    result = Path("out/result.json").read_text()
    for old, new, message in [
        ('"verdict": "fail"', '"verdict": "fine"', "damaged: Invalid enum value 'fine'"),
        ('"runs": 20', '"runs": "20"', "damaged: Expected `int`, got `str`"),
        ('"doubts"', '"doubt"', "missing required field `doubts` - at `$.scenarios[0]`"),
    ]:
        Path("out/result.json").write_text(result.replace(old, new))
        assert message in refusal()
    Path("out/result.json").write_text(result)
    Path("out/series.json").write_text("[")
    assert "series.json cannot be read" in refusal()
    found.file.unlink()
    assert f"{found.file}: No such file" in refusal()
    Path("out/marks.csv.gz").write_bytes(Path("out/marks.csv.gz").read_bytes()[:30])
    assert "partial: the table marks cannot be read" in refusal()
    Path("out/result.json").write_text(json.dumps(json.loads(result) | {"format": 99}))
    assert "reads format 1, not 99" in refusal()
    Path("out/result.json").write_text("[1]")
    assert "is not a result of wavetank" in refusal()
    Path("out/result.json").unlink()
    assert "still runs, or was killed" in refusal()


def test_a_result_that_an_editor_saved_gives_the_same_page(tmp_path):
    campaign_of(tmp_path, {"offload/crashes": [Bug(LOST, "It is lost.")]}, range(1))
    page = page_of(tmp_path).read_bytes()
    for path in tmp_path.rglob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert page_of(tmp_path).read_bytes() == page


@pytest.mark.parametrize(("name", "verdict"), [("sample", "fail"), ("sample-passing", "pass")])
def test_a_sample_is_small_and_names_no_folder_of_its_machine(name, verdict):
    folder = ROOT / "reports" / name
    result = wavetank.load(folder)
    assert (result.verdict, result.record.provenance.project) == (verdict, "")
    assert f"<title>wavetank: {verdict}" in (folder / "report.html").read_text(encoding="utf-8")
    files = [path for path in folder.rglob("*.*") if path.suffix != ".ipynb"]
    assert sum(path.stat().st_size for path in files) < 600_000
    assert [
        path for path in files if re.search(rb"[ \"]/(tmp|home|work)/", path.read_bytes())
    ] == []
