"""Replaying a seed or a failure of a loaded result, and saying how far it is the recorded run."""

import contextlib
import operator
import os
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from wavetank.errors import BadInput, unknown
from wavetank.report.run import Run
from wavetank.search import locating, revisit, workers
from wavetank.search.failure import Failure
from wavetank.search.outcome import RESULT_FILE
from wavetank.search.recipe import Recipe, changed_files
from wavetank.search.record import Record
from wavetank.search.revisit import Revisited
from wavetank.search.tables import DIGEST, as_cell, table_path

Project = str | os.PathLike[str] | None

_REAL = "ran against a real server, which cannot be made to do the same again"
_NOT_THE_SAME = (
    "this is not the recorded run, since its trace differs: the code under test or wavetank has "
    "changed, or the code depends on something outside the simulation"
)


class Replayer:
    def __init__(self, folder: Path, record: Record, summary: dict[str, Any]) -> None:
        """`summary` is the folder's result.json, which has each recipe in full."""
        self.folder, self.record = folder, record
        stored = {s["scenario"]: s["recipe"] for s in summary["scenarios"] if s.get("recipe")}
        try:
            self.recipes = msgspec.convert(stored, dict[str, Recipe])
        except msgspec.ValidationError as error:
            raise BadInput(f"{folder / RESULT_FILE} is damaged: {error}") from None

    def failure(self, saved: Failure, subjects: Mapping[str, str], project: Project) -> Run:
        if saved.requests:
            raise BadInput(f"{saved.scenario} {_REAL}; plots.diagram(failure) draws what it did")
        if saved.origin and saved.origin.needs_pytest:
            raise BadInput(
                f"only pytest can set up {saved.origin.node}; run `wavetank replay FILE --pytest` "
                "on the failure's file"
            )
        again = partial(revisit.failure_again, saved)
        notes = ["no fixture of its pytest test was set up"] if saved.origin else []
        notes += _of_hash_seed(saved.hash_seed)
        return self._run(again, saved.definition, saved.digest, subjects, project, notes)

    def seed(self, name: str, seed: Any, subjects: Mapping[str, str], project: Project) -> Run:
        recipe = self._recipe(name)
        try:
            seed = operator.index(seed)
        except TypeError:
            raise BadInput(f'a seed is a whole number, as in result.replay("{name}", 0)') from None
        hash_seed = self.record.hash_seed
        if not 0 <= (hash_seed or 0) <= workers.MOST_HASH_SEED:
            raise BadInput(f"{self.folder}: hash_seed is from 0 to {workers.MOST_HASH_SEED}")
        digest = self._digest(name, seed)
        again = partial(revisit.seed_again, name, recipe.definition, seed, hash_seed=hash_seed)
        notes = _of_hash_seed(hash_seed)
        return self._run(again, recipe.definition, digest, subjects, project, notes)

    def _run(
        self,
        again: Callable[[Mapping[str, str]], Revisited],
        definition: Mapping[str, Any],
        digest: str,
        subjects: Mapping[str, str],
        project: Project,
        notes: list[str],
    ) -> Run:
        """`digest` is how that of the recorded run begins."""
        _check_subjects(subjects)
        names = locating.names_in(definition, subjects)
        home = self._project(names, project)
        if home != Path.cwd():
            subjects = {role: locating.anchored(name) for role, name in subjects.items()}
        try:
            with contextlib.chdir(home):
                run = again(subjects)
        except BadInput as error:
            if missing := locating.missing(home, names):
                raise BadInput(
                    f"{error}\n{', '.join(missing)} is not in {home}. Name the folder in which "
                    'wavetank was run: result.replay(…, project="DIR")'
                ) from None
            raise
        is_same = run.digest.startswith(digest) if digest else None
        for file in changed_files(self.recipes.values(), home, names):
            notes.append(f"{file} has changed since this result was made")
        if is_same is False and not subjects:
            notes.append(_NOT_THE_SAME)
            # One who asks only for the trace would never see a note.
            warnings.warn(_NOT_THE_SAME, stacklevel=4)
        return Run(run, notes, is_same)

    def _project(self, names: list[str], project: Project) -> Path:
        if project is None:
            return locating.project_with(names, self.folder / RESULT_FILE)
        if not Path(project).is_dir():
            raise BadInput(f"project: {project} is not a folder")
        return Path(project).resolve()

    def _recipe(self, name: str) -> Recipe:
        known = {each.scenario: each for each in self.record.scenarios}
        if name not in known:
            raise BadInput(unknown("scenario", name, known))
        recipe, instead = self.recipes.get(name), "result.replay(result.failures[0])"
        if known[name].is_live:
            raise BadInput(f"{name} {_REAL}")
        if self.record.exploration:
            raise BadInput(f"an exploration has no seeds; replay its failure: {instead}")
        if recipe is None:
            raise BadInput(
                f"{self.folder} is of an earlier release, which did not record its scenarios. "
                f"Run the campaign again, or replay a failure: {instead}"
            )
        if recipe.needs_pytest:
            raise BadInput(f"only pytest can set up {name}, since some of its code has no name")
        return recipe

    def _digest(self, name: str, seed: int) -> str:
        runs = self._runs[self._runs.scenario == as_cell(name)]
        own = runs[runs.seed == str(seed)]
        if own.empty:
            raise BadInput(
                f"{name} did not run seed {seed}; result.runs lists the {len(runs):,} that it ran"
            )
        return str(own[DIGEST].iloc[0]) if DIGEST in own else ""

    @cached_property
    def _runs(self) -> pd.DataFrame:
        return pd.read_csv(table_path(self.folder, "runs"), dtype=str, na_filter=False)


def _check_subjects(subjects: Mapping[str, object]) -> None:
    for role, name in subjects.items():
        if not isinstance(name, str):
            raise BadInput(
                f'{role} takes a name, such as "repair.py:Handlers", since the code runs in '
                "another process. In a notebook, %%writefile saves a cell as a file."
            )


def _of_hash_seed(hash_seed: int | None) -> list[str]:
    if hash_seed is None:
        return ["no hash seed is recorded, so code that depends on the order of a set may differ"]
    return []
