from pathlib import Path

import wavetank
from wavetank import plots

ROOT = Path(__file__).parents[2]


def test_the_diagram_has_a_lane_for_each_node_and_no_labels_that_overlap():
    [failure, *_] = wavetank.load(ROOT / "reports/sample").failures
    (figure := plots.diagram(failure)).draw_without_rendering()
    [axes] = figure.axes
    assert {"restate", "endpoint"} <= {label.get_text() for label in axes.get_xticklabels()}
    labels = [each for each in (*axes.texts, *axes.get_xticklabels()) if each.get_text()]
    boxes = [label.get_window_extent() for label in labels]
    assert len(boxes) > len(failure.story)
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
