"""Inputs that are made from the types of TypeScript handlers."""

import json
import shutil
from pathlib import Path
from random import Random

import pytest

from wavetank.protocols.restate import values
from wavetank.search import reach
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner
from wavetank.sim.blame import Place
from wavetank.systems.node import toolchain
from wavetank.systems.node.program import program_at
from wavetank.systems.node.schemas import types_of

pytestmark = pytest.mark.peers

TYPED = Path(__file__).with_name("typed")
PACKAGES = Path(__file__).parents[2] / ".peers/node_modules"
STRING, NUMBER = {"type": "string"}, {"type": "number"}

CONFIGURED = """
import * as restate from "@restatedev/restate-sdk";
import type { Aliased } from "@app/aliased";
export * from "./shapes";
export * from "./forms";
restate.service({
  name: "Configured",
  handlers: { take: async (_: restate.Context, input: [Aliased, Ambient]) => input },
});
"""
OWN_SERDE = """
import * as restate from "@restatedev/restate-sdk";
declare const serde: restate.Serde<unknown>;
restate.service({
  name: "Packed",
  handlers: { take: async (_: restate.Context, input: number) => input },
  options: { serde },
});
"""


def project(folder, compiler=None):
    shutil.copytree(TYPED, folder, dirs_exist_ok=True)
    (folder / "package.json").write_text("{}")
    (folder / "node_modules").mkdir()
    for name in "@restatedev", "esbuild":
        (folder / "node_modules" / name).symlink_to(PACKAGES / name)
    if compiler:
        (folder / "node_modules/typescript").symlink_to(PACKAGES / compiler)
    return folder


@pytest.fixture(scope="module", params=["typescript", "typescript-5"])
def types(request, tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("typed"), request.param)
    config = {"compilerOptions": {"module": "commonjs", "paths": {"@app/*": ["./*"]}}}
    (folder / "tsconfig.json").write_text(json.dumps(config))
    (folder / "aliased.ts").write_text("export type Aliased = string;")
    (folder / "global.d.ts").write_text("type Ambient = number;")
    (folder / "all.ts").write_text(CONFIGURED)
    found = types_of(program_at(folder / "all.ts"))
    assert found.problem == ""
    return found


def handlers(types, service):
    [found] = [each.handlers for each in types.services if each.name == service]
    return found


def trials_of(file, seeds):
    settings = ["another_process=false"]
    [chosen] = customize(select(["restate/replays"]), {"handlers": str(file)}, settings)
    return map(Runner(chosen).run_seed, range(seeds))


def reach_of(file, seeds):
    """What became of each handler, in runs that break no invariant."""
    reached = {}
    for trial in trials_of(file, seeds):
        assert not trial.findings.violations
        reach.add_to(reached, trial.findings.reach)
    return reached


def test_each_kind_of_type_has_its_schema(types):
    shapes = handlers(types, "Shapes")
    assert shapes["none"] is None
    assert shapes["order"] == {
        "type": "object",
        "properties": {
            "id": STRING,
            "count": NUMBER,
            "note": {"anyOf": [{"type": "null"}, STRING]},
            "gift": {"enum": [False, True]},
        },
        "required": ["id", "note"],
    }
    assert shapes["size"] == {"enum": ["s", "l"]}
    assert set(shapes["literals"]["enum"]) == {"a", 2, True}
    assert shapes["either"] == {"type": ["string", "number"]}
    assert shapes["list"] == {"type": "array", "items": NUMBER}
    assert shapes["pair"] == {"type": "array", "prefixItems": [STRING, NUMBER]}
    assert shapes["record"] == {"type": "object", "additionalProperties": {"type": "boolean"}}
    assert shapes["both"]["properties"] == {"a": STRING, "b": STRING | {"format": "date-time"}}


def test_a_string_is_often_one_that_the_program_compares_it_with(types):
    topic = handlers(types, "Shapes")["compared"]["properties"]["topic"]
    assert topic == {"anyOf": [{"enum": ["paid", "failed"]}, STRING]}


def test_a_type_that_json_cannot_be_sure_to_fit_is_a_guess(types):
    shapes = handlers(types, "Shapes").items()
    guesses = {name for name, schema in shapes if schema is not None and values.is_vague(schema)}
    assert guesses == {"map", "branded", "template", "unknown", "any"}


def test_a_value_of_a_recursive_type_ends_in_its_leaves(types):
    def depth(tree):
        if isinstance(tree, float):
            return 0
        return 1 + max(depth(tree["left"]), depth(tree["right"]))

    schema = handlers(types, "Shapes")["sum"]
    assert max(depth(values.make_up(schema, Random(n), ["ann"])) for n in range(200)) >= 2


def test_each_way_to_define_a_handler_is_found(types):
    assert handlers(types, "Forms") == {
        **dict.fromkeys(["byReference", "method", "shared", "optional", "logged"], NUMBER),
        **dict.fromkeys(["wrappedNone", "loggedNone"]),
        "wrappedUntyped": True,
    }
    assert handlers(types, "Flow") == {"run": NUMBER}
    assert handlers(types, "Generators") == {"plain": NUMBER, "none": None, "wrapped": NUMBER}


def test_the_paths_and_global_types_of_the_project_count(types):
    assert handlers(types, "Configured")["take"]["prefixItems"] == [STRING, NUMBER]


def test_a_type_is_trusted_only_if_it_is_surely_of_that_service(types):
    assert types.of_input("Flow", "run", ["run"]) == NUMBER
    assert types.of_input("Flow", "run", ["run", "other"]) is True
    nameless = types.of_input("NamedAtRunTime", "made", ["made"])
    assert nameless["type"] == "number"
    assert values.is_vague(nameless)


def test_an_awakeable_is_known_by_its_line(types):
    file = types.awakeables[0].file
    lines = Path(file).read_text().splitlines()
    places = [Place(file, n) for n, line in enumerate(lines, 1) if ".awakeable<" in line]
    assert [types.of_awakeable([each]) for each in places] == [{"type": "boolean"}, STRING]
    assert types.of_awakeable([Place(file, 1)]) is True


def test_a_serde_of_the_program_makes_its_types_guesses(tmp_path):
    (project(tmp_path, "typescript") / "packed.ts").write_text(OWN_SERDE)
    types = types_of(program_at(tmp_path / "packed.ts"))
    schema = types.of_input("Packed", "take", ["take"])
    assert schema["type"] == "number"
    assert values.is_vague(schema)


def test_a_compiler_that_fails_stops_nothing(tmp_path):
    (project(tmp_path) / "node_modules/typescript").mkdir()
    types = types_of(program_at(tmp_path / "orders.ts"))
    assert "npm install -D typescript@latest" in types.problem
    assert types.of_input("Orders", "place", ["place"]) is True


@pytest.fixture
def tools_run(monkeypatch):
    names, run_tool = [], toolchain.run_tool

    def noting(name, *arguments):
        names.append(name)
        return run_tool(name, *arguments)

    monkeypatch.setattr(toolchain, "run_tool", noting)
    return names


def test_types_give_inputs_and_awakeables_and_a_declared_schema_wins(tmp_path, tools_run):
    reached = reach_of(project(tmp_path, "typescript") / "orders.ts", seeds=5)
    assert [name for name, each in reached.items() if each.doubt or not each.successes] == []
    assert tools_run.count("schemas.ts") == 1


def test_declared_schemas_need_no_compiler(tmp_path, tools_run):
    reached = reach_of(f"{project(tmp_path, 'typescript')}/orders.ts:declared", seeds=1)
    assert reached["Declared/pick"].successes > 0
    assert tools_run == ["bundle.ts"]


def test_with_no_compiler_a_guess_neither_fails_nor_passes(tmp_path):
    reached = reach_of(project(tmp_path) / "orders.ts", seeds=3)
    stuck, lenient = reached["Orders/place"], reached["Orders/count"]
    assert "a value made up with no schema left it stuck on" in stuck.doubt
    assert lenient.successes > 0
    assert "may have left most of it untested" in lenient.doubt
    for each in stuck, lenient:
        assert each.doubt.endswith("run: npm install -D typescript")


def test_a_mismatch_names_the_line_of_typescript():
    trials = trials_of(TYPED / "unsteady.ts", seeds=20)
    violation = next(each.findings.violations[0] for each in trials if each.findings.violations)
    assert violation.invariant == "replay-matches-journal"
    assert 'unsteady.ts:14: ctx.set("die", Math.random());' in violation.evidence
