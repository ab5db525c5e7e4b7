"""A layout as HTML.

It is a CSS grid with the lanes in one column and the text in the other. The browser wraps the text,
which sets the height of each row. Each line is a small SVG that is stretched over the rows that it
crosses, so the picture follows the text at any width and in any font.
"""

import hashlib
from collections.abc import Iterator

from wavetank.report.diagram.layout import MEANINGS, Key, Layout, Row, Shape, Span
from wavetank.report.diagram.shapes import MARKS
from wavetank.report.markup import Html, text
from wavetank.report.style import BLUE, GREY, ORANGE, VERMILION

# Up to so many lanes have their names side by side, where the diagram is at least so wide.
# Otherwise the names form a staircase, which gives each a whole line.
_ROOM_PX = {3: 480, 5: 680, 6: 780, 8: 1000}
_LONGEST_NAME_ABOVE_A_LANE = 24

_STYLE = f"""
.wt-d{{container-type:inline-size;margin:1em 0;font:14px/20px system-ui,sans-serif;text-align:left}}
.wt-d *{{box-sizing:border-box}}
.wt-d .wt-grid,.wt-d .wt-names{{--lanes:min(var(--n)*max(23px,6.5cqw),52cqw)}}
.wt-d .wt-grid{{display:grid;position:relative;grid-template-columns:var(--lanes) minmax(0,1fr)}}
.wt-d .wt-grid>svg{{position:absolute;grid-column:1/2;top:13px;left:0;width:100%;height:100%}}
.wt-d .wt-grid>.wt-lanes{{top:0}}
.wt-d svg{{overflow:visible;max-width:none}}
.wt-d line{{stroke:{GREY}}}
.wt-d polygon{{stroke:#222;stroke-width:.8;stroke-linejoin:round}}
.wt-d .wt-lanes line{{opacity:.55}}
.wt-d .wt-lead{{stroke-dasharray:1 3}}
.wt-d .wt-message{{stroke:#6b6b6b;stroke-width:1.2}}
.wt-d .wt-call{{stroke:{BLUE};stroke-width:8;opacity:.3}}
.wt-d .wt-down{{stroke:currentColor;stroke-width:12;stroke-dasharray:2 2;opacity:.7}}
.wt-d .wt-row{{grid-column:2;padding:3px 0 3px var(--gutter);overflow-wrap:anywhere}}
.wt-d .wt-row>b{{float:left;margin-left:calc(0px - var(--gutter));width:var(--gutter);
padding-right:.5em;text-align:right;white-space:nowrap}}
.wt-d .wt-note{{display:inline-block;font-size:12px;opacity:.75}}
.wt-d .wt-row>:not(b,:last-child){{margin-right:.3em}}
.wt-d .wt-note>bdi{{display:inline-block}}
.wt-d .wt-what{{font-weight:600}}
.wt-d .wt-flag{{display:inline-block;font-size:12px;line-height:16px;font-weight:700;padding:0 .4em;
border-radius:3px;border:1.5px solid {VERMILION}}}
.wt-d .wt-flag svg{{display:inline;width:13px;height:13px;vertical-align:-2px;margin-right:.3em}}
.wt-d .wt-fault{{border-color:{ORANGE}}}
.wt-d .wt-names{{font-size:13px;font-weight:600;overflow-wrap:anywhere;
--lane:calc(var(--lanes)/var(--n))}}
.wt-d .wt-names>div{{padding-left:calc(var(--lane)*(var(--i) + .5) - 4px);
position:relative}}
.wt-d .wt-names>div::before{{content:"";position:absolute;top:0;bottom:0;
left:calc(var(--lane)/2 - .5px);width:calc(var(--lane)*var(--i) - 2px);
background:linear-gradient(90deg,{GREY}8c 1px,#0000 0) 0 0/var(--lane) 1px}}
.wt-d figcaption{{font-size:12px;margin-top:.6em;text-align:left}}
.wt-d figcaption>span{{display:inline-block;margin-right:1.2em}}
.wt-d figcaption svg{{display:inline;width:24px;height:20px;vertical-align:top;margin-right:.2em}}
""" + "".join(
    f"@container (min-width:{width}px){{"
    f".wt-d.wt-{most}>div{{--lanes:min(var(--n)*104px,62cqw)}}"
    f".wt-d.wt-{most} .wt-names{{display:flex;align-items:end}}"
    f".wt-d.wt-{most} .wt-names>div{{width:var(--lane);padding:0 3px 3px;text-align:center}}"
    f".wt-d.wt-{most} .wt-names>div::before{{content:none}}}}"
    for most, width in _ROOM_PX.items()
)


def draw(layout: Layout) -> Html:
    if not layout.rows:
        return Html("<p>There is no step to draw.</p>")
    # The only id, which differs between the diagrams of one page.
    arrow = f"wt-{hashlib.sha256(ascii(layout).encode()).hexdigest()[:10]}"
    heights = " ".join("auto" if row.shape or row.what else "11px" for row in layout.rows)
    names = "".join(
        f'<div style="--i:{index}"><bdi>{text(name)}</bdi></div>'
        for index, name in enumerate(layout.lanes)
    )
    digits = max(len(str(row.number or 0)) for row in layout.rows)
    sizes = f"--n:{len(layout.lanes)};--gutter:{12 + 10 * digits}px"
    return Html(
        f'<figure class="{_classes(layout)}" style="{sizes}">'
        f"<style>{_STYLE.replace(chr(10), ' ')}</style>"
        f'<div class="wt-names" aria-hidden="true">{names}</div>'
        f'<div class="wt-grid" style="grid-template-rows:{heights} 16px">'
        f"{_lanes(layout, arrow)}{''.join(_lines(layout, arrow))}"
        + "".join(_row(layout, index, row) for index, row in enumerate(layout.rows))
        + f"</div>{_legend(layout, arrow)}</figure>"
    )


def _classes(layout: Layout) -> str:
    fitting = [most for most in _ROOM_PX if len(layout.lanes) <= most]
    if fitting and max(map(len, layout.lanes)) <= _LONGEST_NAME_ABOVE_A_LANE:
        return f"wt-d wt-{fitting[0]}"
    return "wt-d"


def _lanes(layout: Layout, arrow: str) -> str:
    lines = "".join(_upright(_x(layout, lane)) for lane in range(len(layout.lanes)))
    # The head stops short of the end of its line, where a mark may stand.
    head = (
        f'<marker id="{arrow}" orient="auto" markerUnits="userSpaceOnUse" overflow="visible">'
        '<path d="M-4 0l-8 3.5v-7z" fill="#6b6b6b"/></marker>'
    )
    return (
        f'<svg class="wt-lanes" style="grid-row:1/-1" role="img" '
        f'aria-label="{text(layout.description)}">{head}{lines}</svg>'
    )


def _lines(layout: Layout, arrow: str) -> Iterator[str]:
    def stretch(span: Span, name: str) -> str:
        shift = f' transform="translate({5 * span.track})"' if span.track else ""
        line = _upright(_x(layout, span.lane), f' class="{name}"{shift}')
        return _over(span.first, span.last, line)

    yield from (stretch(call, "wt-call") for call in layout.calls)
    yield from (stretch(outage, "wt-down") for outage in layout.outages)
    for sent, heard in layout.messages:
        start, end = (_x(layout, layout.rows[row].lane) for row in (sent, heard))
        yield _over(sent, heard, _message(f'x1="{start}" x2="{end}" y2="100%"', arrow))


def _row(layout: Layout, index: int, row: Row) -> str:
    opening = f'<div class="wt-row" style="grid-row:{index + 1}">'
    x = _x(layout, row.lane)
    lead = f'<line class="wt-lead" x1="{x}" x2="100%"/>'
    if not row.shape:
        caption = f'{opening}<bdi class="wt-note">{text(row.what)}</bdi></div>'
        return _over(index, index + 1, lead) + caption if row.what else ""
    mark = f'{lead}<svg x="{x}">{_mark(row.shape)}</svg>'
    words = [f"<b>{row.number}</b>"]
    if row.result:
        words.append(f'<bdi class="wt-what">{text(row.what)}</bdi>')
    words.append(f"<bdi>{text(row.result or row.what)}</bdi>")
    for shape, flag in row.flags:
        icon = f'<svg viewBox="-11 -11 22 22" aria-hidden="true">{_mark(shape)}</svg>'
        words.append(f'<span class="wt-flag wt-{shape}">{icon}{text(flag)}</span>')
    notes = " · ".join(f"<bdi>{text(note)}</bdi>" for note in row.notes)
    words.append(f'<span class="wt-note">{notes}</span>')
    if row.code:
        words.append(f'<bdi class="wt-note">{text(row.code)}</bdi>')
    return f"{_over(index, index + 1, mark)}{opening}{' '.join(words)}</div>"


def _legend(layout: Layout, arrow: str) -> str:
    keys = "".join(
        f'<span><svg aria-hidden="true">{_key(key, arrow)}</svg>{MEANINGS[key]}</span>'
        for key in layout.legend
    )
    reading = f"Time runs down, in order and not to scale. {layout.remark}".strip()
    return f"<figcaption>{keys}<div>{text(reading)}</div></figcaption>"


def _key(key: Key, arrow: str) -> str:
    if key == "message":
        return _message('y1="10" x2="22" y2="10"', arrow)
    if key == "call" or key == "down":
        return f'<line class="wt-{key}" x1="12" y1="3" x2="12" y2="17"/>'
    return f'<svg x="12" y="10">{_mark(key)}</svg>'


def _mark(shape: Shape) -> str:
    colour, corners = MARKS[shape]
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)
    return f'<polygon points="{points}" fill="{colour}"/>'


def _message(ends: str, arrow: str) -> str:
    return f'<line class="wt-message" {ends} marker-end="url(#{arrow})"/>'


def _over(first: int, last: int, content: str) -> str:
    """An SVG whose top is at the first line of one row, and whose bottom at that of a later one."""
    return f'<svg style="grid-row:{first + 1}/{last + 1}" aria-hidden="true">{content}</svg>'


def _upright(x: str, attributes: str = "") -> str:
    return f'<line{attributes} x1="{x}" x2="{x}" y2="100%"/>'


def _x(layout: Layout, lane: int) -> str:
    return f"{100 * (lane + 0.5) / len(layout.lanes):.4g}%"
