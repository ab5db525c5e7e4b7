"""Follows a page of the manual as a reader would, from its first code block to its last.

| Block     | What the reader does                                                            |
| `console` | Runs each line that starts with `$`, and compares the output with what is shown |
| `diff`    | Applies it to the file that its first line names                                |
| `sh`      | Nothing: it installs packages, which the test has done                          |
| `text`    | Nothing: it is a quotation                                                      |
| Any other | Saves it under the name in its first line, which is a comment                   |

In what is shown, a `…` that is alone on its line stands for any lines, and any other `…` for any
part of its line. Blank lines are not compared.
"""

import os
import re
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks_of(page):
    """The language and the text of each code block."""
    return _BLOCK.findall(page.read_text(encoding="utf-8"))


def follow(page, folder, environment):
    """Returns the number of commands that it ran."""
    commands = 0
    for language, text in blocks_of(page):
        first_line, _, rest = text.partition("\n")
        if language == "console":
            assert first_line.startswith("$ "), first_line
            for exchange in re.split(r"(?m)^\$ ", text)[1:]:
                command, _, shown = exchange.partition("\n")
                _run(command, shown, folder, environment)
                commands += 1
        elif language == "diff":
            _apply(rest, folder / first_line.removeprefix("--- "))
        elif language == "sh":
            assert all(re.match("(pip|npm) (install|init) ", line) for line in text.splitlines())
        elif language != "text":
            name = re.fullmatch(r"(?:#|//) (\S+)", first_line)
            assert name, f"this block does not name its file:\n{text}"
            (folder / name[1]).write_text(text, encoding="utf-8")
    return commands


def fits(shown, output):
    """Whether `output` is what the page shows, with anything in place of each `…`."""
    pattern = ""
    for line in _lines(shown):
        if line.strip() == "…":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.split("…"))) + r"\n"
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in _lines(output))))


def _lines(text):
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def _run(command, shown, folder, environment):
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=600,
        preexec_fn=_keep_to_one_core,
    )
    assert fits(shown, done.stdout), f"`{command}` now prints:\n{done.stdout}"
    assert done.returncode == (1 if "FAIL" in shown else 0), f"$ {command}\n{done.stdout}"


def _keep_to_one_core():
    """wavetank starts a worker for each core that it may use, which so few seeds do not need."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[os.getpid() % len(cores)]})


def _apply(diff, file):
    lines = diff.splitlines(keepends=True)
    before = "".join(line[1:] or line for line in lines if not line.startswith("+"))
    after = "".join(line[1:] or line for line in lines if not line.startswith("-"))
    text = file.read_text(encoding="utf-8")
    assert text.count(before) == 1, f"{file.name} does not have this once:\n{before}"
    file.write_text(text.replace(before, after), encoding="utf-8")
