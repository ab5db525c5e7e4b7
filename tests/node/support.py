"""Shared by the tests of TypeScript."""

import json
import subprocess
from pathlib import Path

import wavetank
from tests.support import EXAMPLES

NODE_MODULES = Path(__file__).parents[2] / ".peers" / "node_modules"
PROGRAMS = Path(__file__).with_name("programs")
TYPESCRIPT = EXAMPLES / "typescript"


def simulated_call(file, name, *arguments, seed=0):
    """What an exported function returns in the simulator, with no fault."""
    system = wavetank.Node(file)
    return system.probe(lambda: system.call("server", name, *arguments, timeout=1e6), seed)


def real_call(file, name, *arguments, cwd):
    """What it returns in a plain Node process."""
    script = (
        "const [file, name, given] = process.argv.slice(1);"
        "const result = await (await import(file))[name](...JSON.parse(given));"
        "process.stdout.write(JSON.stringify(result), () => process.exit());"
    )
    command = ["node", "--input-type=module", "-e", script, file, name, json.dumps(arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def line_of(file, text):
    """`file:12`, for the one line that holds this text."""
    lines = Path(file).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return f"{Path(file).name}:{number}"


def changed(file, *replacements):
    text = Path(file).read_text()
    for old, new in replacements:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text
