"""Where cold segments go, and three ways of putting them there."""

import base64
import contextlib
import hashlib
import json
from pathlib import PurePosixPath
from posixpath import dirname

from wavetank_impl.files import Files
from wavetank_impl.objects import Objects

ROOT = ".history-archive"
NAMESPACE = f"{ROOT}/conversation-history"
STAGING = f"{ROOT}/staging"
_LONGEST_NAME = 255

Storage = Files | Objects


class DamagedArchive(Exception):
    """A committed segment file is missing or unreadable."""


def published_directory(key: str) -> str:
    name = base64.urlsafe_b64encode(key.encode()).rstrip(b"=").decode()
    return f"{NAMESPACE}/{name}" if name else NAMESPACE


def safe_directory(key: str) -> str:
    """The published directory wherever that is usable. No published name contains a dot."""
    directory = published_directory(key)
    if key and len(directory) - len(NAMESPACE) - 1 <= _LONGEST_NAME:
        return directory
    return f"{NAMESPACE}/sha256.{hashlib.sha256(key.encode()).hexdigest()}"


def segment_path(directory: str, index: int) -> str:
    return f"{directory}/{index:012}.json"


def encode_segment(messages: list[str]) -> bytes:
    """Byte for byte what `JSON.stringify` gives, lone surrogates included."""
    text = json.dumps(messages, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


async def load_segment(storage: Storage, directory: str, index: int) -> list[str]:
    path = segment_path(directory, index)
    try:
        messages = json.loads(await storage.read(path))
    except FileNotFoundError:
        raise DamagedArchive(f"{path} is missing") from None
    except ValueError as error:
        raise DamagedArchive(f"{path} is not JSON: {error}") from None
    if not isinstance(messages, list):
        raise DamagedArchive(f"{path} is not a list of messages")
    return messages


class RenamedFiles:
    """The published way: one `.tmp` name beside the file, and no fsync."""

    def __init__(self, files: Files) -> None:
        self.files = files

    async def put(self, path: str, data: bytes) -> None:
        await self.files.make_directories(dirname(path))
        file = await self.files.open(f"{path}.tmp", truncate=True)
        async with contextlib.aclosing(file):
            await file.write(0, data)
        await self.files.rename(file.path, path)


class SyncedFiles:
    """Each writer stages its own file where no reader looks, and returns once it is durable."""

    def __init__(self, files: Files) -> None:
        self.files = files

    async def put(self, path: str, data: bytes) -> None:
        prefix = f"{hashlib.sha256(path.encode()).hexdigest()[:12]}."
        await self.files.make_directories(STAGING)
        await self.files.make_directories(dirname(path))
        await self.files.rename(await self.stage(prefix, data), path)
        # A reader that lists the directory would take a leftover of `Original` for a segment.
        await self.files.remove(f"{path}.tmp")
        await self.sync_parents(path)
        await self.sweep(prefix)

    async def stage(self, prefix: str, data: bytes) -> str:
        file = await self.files.open_unique(STAGING, prefix)
        async with contextlib.aclosing(file):
            await file.write(0, data)
            await file.sync()
        return file.path

    async def sync_parents(self, path: str) -> None:
        # All of them, every time: an earlier attempt may have made a directory and then died.
        for parent in PurePosixPath(path).parents:
            await self.files.sync_directory(str(parent))

    async def sweep(self, prefix: str) -> None:
        """Removes what failed writers of this file left. A live one fails, and retries."""
        for name in await self.files.names(STAGING):
            if name.startswith(prefix):
                await self.files.remove(f"{STAGING}/{name}")
