"""What a user is told who lacks a tool. None of this needs Node."""

import pytest

import wavetank
from wavetank.errors import BadInput
from wavetank.systems.node.program import program_at


@pytest.fixture
def app(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (tmp_path / "app.ts").touch()
    return program_at(tmp_path / "app.ts")


def give_node(app, version):
    node = app.root / "bin" / "node"
    node.write_text(f"#!/bin/sh\necho {version}\n")
    node.chmod(0o755)


def problem_of(app):
    with pytest.raises(BadInput) as refused:
        _ = app.bundle
    return str(refused.value)


def test_no_node(app):
    assert "the path has none; to install it: nvm install 22" in problem_of(app)


def test_an_old_node(app):
    give_node(app, "v20.20.2")
    assert "is v20.20.2; to install it: nvm install 22" in problem_of(app)


@pytest.mark.parametrize(
    ("lock_file", "command"), [("package-lock.json", "npm install"), ("pnpm-lock.yaml", "pnpm add")]
)
def test_no_esbuild(app, lock_file, command):
    give_node(app, "v24.0.0")
    (app.root / lock_file).touch()
    assert problem_of(app).endswith(f"in {app.root}, run: {command} -D esbuild")


def test_no_such_file(cli):
    done = cli("run", "--handlers", "gone.ts")
    assert (done.status, "cannot load gone.ts: there is no such file" in done.err) == (2, True)


def test_a_file_in_the_place_of_a_scenario(cli):
    done = cli("run", "app.ts")
    assert (done.status, "app.ts is code, and no scenario" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda app: wavetank.Node("app.py"), "takes a TypeScript or JavaScript file"),
        (lambda app: wavetank.Node(app.path, "proces"), 'did you mean "process"'),
        (lambda app: wavetank.simulation(str(app.path)), "write wavetank.Node"),
    ],
)
def test_a_mistaken_argument(app, make, message):
    with pytest.raises(BadInput, match=message):
        make(app)


def test_to_name_a_file_needs_no_node(app):
    systems = wavetank.Node(app.path), wavetank.Restate(app.path)
    assert systems[0].program is systems[1].app is app
