"""Conversation history on Restate, with its cold prefix offloaded to an archive."""

from wavetank_impl.offload.archive import DamagedArchive
from wavetank_impl.offload.hardened import Hardened
from wavetank_impl.offload.original import Original
from wavetank_impl.offload.reader import read_conversation

__all__ = ["DamagedArchive", "Hardened", "Original", "read_conversation"]
