"""What the code that wavetank can test looks like in TypeScript and JavaScript.

The project may have no parser installed yet, so these are patterns in the text.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from wavetank.gate.init.candidate import STREAM_HEADER, Candidate, Kind

_COMMENT = re.compile(r"^[ \t]*(?://.*|/\*[\s\S]*?\*/)", re.MULTILINE)
_LOCAL_IMPORT = re.compile(r"""(?:from|import|require\()\s*["'](\.[^"']*)["']""")

_RESTATE_SDK = re.compile(r"""["']@restatedev/restate-sdk(?:/\w+)?["']""")
_SERVES_RESTATE = re.compile(r"\b(?:serve|endpoint|createEndpointHandler)\s*\(")
_DEFINES_A_SERVICE = re.compile(r"\b(?:service|object|workflow)\s*\(\s*\{\s*name\b")

_OFFICIAL_SERVER = re.compile(r"\bnew\s+DurableStreamTestServer\b")
_SERVES_HTTP = re.compile(r"\bcreateServer\s*\(|\.listen\s*\(|\bexport\s+default\s+\{")
_HEADER_CONSTANT = re.compile(rf"""(\w+)\s*=\s*["']{STREAM_HEADER}["']""", re.IGNORECASE)

_ADAPTER = re.compile(
    r"\bexport\s+(?:async\s+)?(?:function\s*\*?|const)\s*(?:reader|catchUp|writer)\b"
    r"[^(]{0,40}\(\s*(?:target\b|\{[^}]*\burl\b)"
)


def find(sources: Mapping[Path, bytes]) -> Iterator[Candidate]:
    texts = {
        path: _COMMENT.sub("", content.decode(errors="replace"))
        for path, content in sources.items()
        if not _is_compiled(path)
    }
    for path in texts:
        if kind := _kind_of(path, texts):
            yield Candidate(kind, path.as_posix())


def _is_compiled(path: Path) -> bool:
    return path.suffix == ".js" and path.with_suffix(".ts").is_file()


def _kind_of(path: Path, texts: Mapping[Path, str]) -> Kind | None:
    """An offload counts as a Restate application here. The gate tells them apart as it starts."""
    text = texts[path]
    if _RESTATE_SDK.search(text):
        if _SERVES_RESTATE.search(text):
            return Kind.RESTATE_APP
        if _DEFINES_A_SERVICE.search(text):
            return Kind.RESTATE_SERVICE
    if _OFFICIAL_SERVER.search(text):
        return Kind.SERVER
    if _SERVES_HTTP.search(text) and _serves_streams(_with_imports(path, texts)):
        return Kind.SERVER
    return Kind.CLIENT if _ADAPTER.search(text) else None


def _with_imports(path: Path, texts: Mapping[Path, str]) -> str:
    """The text of the file, and of all in the project that it imports, directly or not."""
    reached = [path]
    for importer in reached:  # it grows as it is walked
        for name in _LOCAL_IMPORT.findall(texts[importer]):
            target = Path(os.path.normpath(importer.parent / name))
            stems = target, target.parent / target.stem, target / "index"
            reached += [p for p in texts if p.with_suffix("") in stems and p not in reached]
    return "\n".join(texts[each] for each in reached)


def _serves_streams(text: str) -> bool:
    """A web application that is a stream's client reads the header. Only a server sends it."""
    key = "|".join([f"""["']{STREAM_HEADER}["']""", *_HEADER_CONSTANT.findall(text)])
    forms = (
        rf"(?:{key})\]?\s*:",  # {key: value}
        rf"\[(?:{key})\]\s*=[^=]",  # headers[key] = value
        rf"\.(?:set|setHeader|header)\(\s*(?:{key})\s*,",
    )
    return any(re.search(form, text, re.IGNORECASE) for form in forms)
