"""`wavetank init`, in projects that are laid out unlike this one."""

import json
import shlex
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests.support import EXAMPLES
from wavetank.errors import BadInput
from wavetank.gate.init import finding, installing, job, settings

WORKFLOW = Path(".github/workflows/wavetank.yml")
PYPROJECT = Path("pyproject.toml")
TABLE = '[tool.wavetank]\nscenarios = ["streams/close"]\n'

CART = """\
import random
from restate import ObjectContext, VirtualObject

cart = VirtualObject("Cart")

@cart.handler()
async def add(ctx: ObjectContext, count: int) -> None:
    ctx.set("price", random.random())
"""
MAIN = "import restate\nfrom .cart import cart\napp = restate.app(services=[cart])\n"
SERVICE = 'import restate\none = restate.Service("One")\n'
WEB = "from fastapi import FastAPI\napp = FastAPI()\n"
SDK = 'import * as restate from "@restatedev/restate-sdk";\n'
HTTP = 'import { createServer } from "node:http";\ncreateServer(answer).listen(80);\n'


@pytest.fixture(autouse=True)
def empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".git").mkdir()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def commands_of(workflow):
    steps = yaml.safe_load(workflow.read_text())["jobs"]["gate"]["steps"]
    return [step["run"] for step in steps if "run" in step]


def test_the_gate_finds_the_bug_of_a_package_that_init_found(cli):
    write({"src/shop/__init__.py": "", "src/shop/cart.py": CART, "src/shop/main.py": MAIN})
    write({"src/shop/web.py": WEB + "raise SystemExit", "pyproject.toml": "[build-system]"})
    done = cli("init")
    assert done.status == 0, done.err
    assert "Found a Restate application: src/shop/main.py:app" in done.out
    assert commands_of(WORKFLOW)[1:] == ["pip install -e .", "wavetank gate"]

    # A shard has no report to build, which would take most of this test's time.
    gate = cli("gate", "restate/replays", "--seeds", 2, "--shard", "1/2", "--jobs", 1, "--json")
    result = json.loads(gate.out)
    assert result["subjects"] == {"handlers": ["src/shop/main.py:app"]}
    assert result["violations"][0]["invariant"] == "replay-matches-journal"


def test_it_finds_each_kind_in_the_examples(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    assert {(each.kind.key, each.name) for each in finding.find()} >= {
        ("handlers", "chat_handlers.py:chat"),
        ("handlers", "saga.py:app"),
        ("handlers", "typescript/chat.ts"),
        ("server", "sqlite_server.py:app"),
        ("server", "typescript/official-server.ts"),
        ("client", "python_client.py:Official"),
        ("client", "typescript/official-client.ts"),
        ("app", "orders_agent.py:shop"),
        ("scenarios", "replicas.toml"),
    }


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"shop/cart.py": CART, "shop/main.py": MAIN}, ["shop.main:app"]),
        ({"a.py": SERVICE + "def make():\n    return restate.app([one])"}, ["a.py:make"]),
        ({"a.py": WEB + SERVICE + 'app.mount("/r", restate.app([one]))'}, ["a.py:app"]),
        ({"a.py": "import wavetank as w\nclass Mine(w.Workload): ..."}, ["a.py:Mine"]),
        ({"a.py": WEB + 'offset = answer.headers["Stream-Next-Offset"]'}, []),
        (
            {
                "s/app.py": WEB + "from s.routes import router",
                "s/routes.py": "from . import names\nheaders = {names.NEXT: 1}",
                "s/names.py": 'NEXT = "Stream-Next-Offset"',
                "s/admin.py": WEB,
            },
            ["s/app.py:app"],
        ),
        ({"a.py": "def (", "b.toml": "[", "c.toml": 'workload = "heavy"'}, []),
        ({"tests/a.py": SERVICE, "test_a.py": SERVICE, ".tox/a.py": SERVICE}, []),
        ({"env/pyvenv.cfg": "", "env/a.py": SERVICE}, []),
        ({"node_modules/a/a.js": SDK + "restate.serve({})"}, []),
        (
            {
                "src/cart.ts": SDK + 'export const cart = restate.object({ name: "Cart" });',
                "src/app.ts": SDK + "restate.serve({ services: [cart] });",
                "src/app.js": SDK + "restate.serve({ services: [cart] });",
            },
            ["src/app.ts"],
        ),
        ({"web.ts": HTTP + 'answer.headers.get("Stream-Next-Offset");'}, []),
        (
            {
                "main.ts": 'import { answer } from "./lib/answer.js";\n' + HTTP,
                "lib/answer.ts": 'response.setHeader("Stream-Next-Offset", tail);',
            },
            ["main.ts"],
        ),
    ],
)
def test_what_is_found(files, names):
    write(files)
    assert [each.name for each in finding.find()] == names


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({"web.py": WEB}, [], "wavetank init --handlers app.py:app"),
        ({"a.py": SERVICE, "b c.py": SERVICE}, [], "wavetank init --handlers a.py:one"),
        ({"a.py": SERVICE + "import absent"}, [], "No module named 'absent'"),
        ({"a.py": SERVICE, "pyproject.toml": "[project"}, [], "pyproject.toml: Expected ']'"),
        ({"pyproject.toml": "[tool.Wavetank]"}, [], "did you mean [tool.wavetank]"),
        ({"pyproject.toml": TABLE}, ["--handlers", "a.py:one"], "has [tool.wavetank] already"),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(cli, files, arguments, message):
    write(files)
    before = snapshot()
    done = cli("init", *arguments)
    assert (done.status, snapshot()) == (2, before)
    assert message in done.err


def test_an_option_chooses_and_the_file_keeps_its_bytes(cli):
    old = '\ufeff# Ours\r\n[project]\r\nname = "café"  # no line end'
    write({"a.py": SERVICE, 'it\'s "b".py': CART, "pyproject.toml": old})
    assert cli("init", "--handlers", 'it\'s "b".py:cart').status == 0
    new = PYPROJECT.read_bytes().decode()
    assert new.startswith(old)
    assert new.count("\n") == new.count("\r\n")
    assert tomllib.loads(new[1:])["tool"]["wavetank"] == {"handlers": 'it\'s "b".py:cart'}

    before = snapshot()
    assert (cli("init").status, snapshot()) == (0, before)


def test_an_app_that_needs_more_settings_gets_its_table(cli):
    write({"saga.py": (EXAMPLES / "saga.py").read_text()})  # it calls an outside host
    assert cli("init").status == 0
    assert 'handlers = "saga.py:app"' in PYPROJECT.read_text()


def test_an_inline_table_is_left_to_the_user():
    write({"pyproject.toml": "tool = { ruff = {} }"})
    with pytest.raises(BadInput, match="Add this by hand"):
        settings.addition({"handlers": "a.py:one"})


@pytest.mark.parametrize(
    "name", [WORKFLOW, ".github/workflows/release.yml", ".gitlab-ci.yml"], ids=str
)
def test_a_job_that_is_there_stays_the_only_one(cli, name):
    write({"pyproject.toml": TABLE, name: "script: wavetank gate --time 5m"})
    before = snapshot()
    assert f"Kept {name}" in cli("init").out
    assert snapshot() == before


def test_a_gitlab_file_is_left_alone(cli):
    write({"pyproject.toml": TABLE, ".gitlab-ci.yml": "lint: {script: ruff}"})
    assert "- local: .gitlab/wavetank.yml" in cli("init").out
    assert Path(".gitlab-ci.yml").read_text() == "lint: {script: ruff}"
    written = yaml.safe_load(Path(".gitlab/wavetank.yml").read_text())
    assert written["wavetank"]["script"][-1] == "wavetank gate"


def test_a_folder_and_a_source_stay_text_in_the_job(monkeypatch):
    folder, source = "it's: a #shop", "wheels/a b; c.whl"
    write({f"{folder}/package.json": "{}", "pnpm-lock.yaml": ""})
    monkeypatch.chdir(folder)
    github = job.plan("github", source, needs_node=True)
    assert github.path == Path("../.github/workflows/wavetank-it-s-a-shop.yml")
    defaults = yaml.safe_load(github.text)["jobs"]["gate"]["defaults"]
    assert defaults == {"run": {"working-directory": folder}}
    [gitlab] = yaml.safe_load(job.plan("gitlab", source, needs_node=True).text).values()
    commands = list(map(shlex.split, gitlab["script"]))
    assert commands[2:4] == [["cd", f"./{folder}"], ["pip", "install", source]]
    assert "pnpm" in commands[4]


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({}, None),
        ({"url": "file:///elsewhere/wavetank"}, None),
        ({"url": "https://example.com/w.whl?token=1"}, None),
        (
            {"url": "https://example.com/w", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://example.com/w@abc",
        ),
    ],
)
def test_the_job_gets_wavetank_where_this_one_came_from(monkeypatch, record, source):
    installed = SimpleNamespace(read_text=lambda name: json.dumps(record))
    monkeypatch.setattr(installing.metadata, "distribution", lambda name: installed)
    assert installing.own_source() == source


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_the_examples_are_what_init_writes(service):
    assert (EXAMPLES / f"ci/{service}.yml").read_text() == job.example(service)
