"""Rebuilding a whole conversation from what `history` returns."""

from wavetank_impl.offload.archive import DamagedArchive, Storage, load_segment
from wavetank_impl.offload.state import View


async def read_conversation(view: View, storage: Storage) -> list[str]:
    """The archived messages, then the recent ones. Raises `DamagedArchive` rather than skip any.

    Files are read by number and not from a listing, so a stray file cannot pass for a segment.
    """
    if view["archive"] is None:
        return list(view["recent"])
    directory, count = view["archive"]["directory"], view["archive"]["messageCount"]
    archived: list[str] = []
    index = 0
    while len(archived) < count:
        try:
            archived += await load_segment(storage, directory, index)
        except DamagedArchive as error:
            raise DamagedArchive(f"{error} ({len(archived)} of {count} messages read)") from None
        index += 1
    return archived[:count] + view["recent"]
