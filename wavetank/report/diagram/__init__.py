"""Space-time diagrams: a lane for each node, with time running down.

`layout` decides what is drawn and in which order. `page` draws a layout as HTML, whose text wraps
to any width, and `figure` draws the same layout with matplotlib.
"""

from collections.abc import Sequence

from wavetank.report.diagram import figure, layout, page
from wavetank.report.markup import Html
from wavetank.report.style import Plot
from wavetank.search.failure import Failure
from wavetank.sim.trace import Event


def diagram_html(failure: Failure) -> Html:
    """The steps of the story, under the same numbers. It brings its own style, and no script."""
    return page.draw(layout.of_failure(failure))


def trace_html(events: Sequence[Event], places: Sequence[int]) -> Html:
    """The events at these places in a trace, each numbered by its place."""
    return page.draw(layout.of_trace(events, places))


def diagram(failure: Failure) -> Plot:
    """The same diagram as a matplotlib figure, under the headline and above the evidence."""
    return figure.draw(layout.of_failure(failure), failure.headline, failure.ending)
