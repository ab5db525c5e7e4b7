"""Cutting a Markdown summary to a size, so that every fence and table in it stays whole."""

from typing import NamedTuple

_NOTE = "**This summary was cut to fit GitHub's limit.** The file `summary.md` has all of it.\n\n"
_GAP = "…\n"  # is a line of a fence, and a row of a table


class Block(NamedTuple):
    """A paragraph, a fence or a table. Any of its lines can go, and it is still well formed."""

    opening: str
    lines: list[str]
    closing: str = ""

    def whole(self) -> str:
        return self.opening + "".join(self.lines) + self.closing

    def within(self, max_bytes: float) -> str:
        """Cuts it to a size, keeping its first lines and its last, which is a story's replay."""
        if _size(self.whole()) <= max_bytes:
            return self.whole()
        room = max_bytes - _size(self.opening + _GAP + self.closing)
        if room < 0 or not self.lines:
            return ""
        *lines, last = self.lines
        if _size(last) > room:
            last = ""
        room -= _size(last)
        kept = []
        for line in lines:
            room -= _size(line)
            if room < 0:
                break
            kept.append(line)
        return self.opening + "".join(kept) + _GAP + last + self.closing


def fitted(heading: str, blocks: list[Block], max_bytes: float) -> str:
    """The heading and the blocks in at most `max_bytes`.

    The blocks share the room equally, and what a small one leaves goes to the larger ones. So one
    huge story cannot push out the verdicts, or the other stories.
    """
    whole = heading + "".join(block.whole() for block in blocks)
    if _size(whole) <= max_bytes:
        return whole
    room = max_bytes - _size(heading + _NOTE)
    if room < 0:
        return ""  # a byte too many would lose what the file holds already
    texts = [""] * len(blocks)
    smallest_first = sorted(range(len(blocks)), key=lambda index: _size(blocks[index].whole()))
    for done, index in enumerate(smallest_first):
        texts[index] = blocks[index].within(room / (len(blocks) - done))
        room -= _size(texts[index])
    return heading + _NOTE + "".join(texts)


def _size(text: str) -> int:
    return len(text.encode())
