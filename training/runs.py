"""The run folder: what is in it, and where. Nothing here imports torch."""

from __future__ import annotations

import os
import secrets
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from interp.errors import InputError, listing
from interp.storage import atomic, parse_record, read_record, write_record
from interp.workspace import Workspace
from training.graph import BASE, Job, expand
from training.recipe import Recipe, parse_recipe

FORMAT = 1


@dataclass(frozen=True)
class Run:
    path: Path

    @classmethod
    def create(cls, recipe: Recipe, **settings: Any) -> Run:
        workspace, now = Workspace.current(), datetime.now().astimezone()
        workspace.permit("train")
        path = workspace.folder("runs") / f"{recipe.name}-{now:%y%m%d-%H%M}-{secrets.token_hex(2)}"
        with atomic(path) as draft:
            write_record(draft / "run.json", {"created": now.isoformat(), **settings}, FORMAT)
            (draft / "recipe.toml").write_text(recipe.to_toml(), encoding="utf-8")
        return cls(path)

    @property
    def id(self) -> str:
        return self.path.name

    @cached_property
    def settings(self) -> dict[str, Any]:
        return read_record(self.path / "run.json", FORMAT)

    @cached_property
    def recipe(self) -> Recipe:
        return parse_recipe((self.path / "recipe.toml").read_text(encoding="utf-8"))

    @cached_property
    def jobs(self) -> list[Job]:
        return expand(self.recipe)

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    @property
    def cancelled(self) -> Path:
        """Exists from a cancel until the next resume."""
        return self.path / "cancelled"

    def file(self, job: Job, name: str) -> Path:
        return self.path / "jobs" / job.name / name

    def model(self, job: Job, step: int | None = None) -> Path:
        """The folder of a job's model after `step` of its updates, by default the finished one."""
        if job == BASE:
            return self.path / "base"
        at = "" if step in (None, job.updates) else f"@{job.start + (step or 0)}"
        return self.path / "models" / f"{job.name}{at}"

    def is_done(self, job: Job) -> bool:
        """A job's model appears whole, in one step, so nothing else has to say that it is done."""
        return self.model(job).is_dir()

    def saved_step(self, job: Job) -> int:
        state = self.file(job, "state.safetensors")
        try:
            with safe_open(state, "numpy") as file:
                metadata = file.metadata()
        except FileNotFoundError:
            return job.updates if self.is_done(job) else 0
        except SafetensorError as error:
            raise InputError(f"{state} is damaged. Delete it to train that job from its start.") from error
        if self.is_done(job):
            return job.updates
        return int(parse_record(metadata["recallscope"], FORMAT, state)["step"])

    def note(self, name: str, job: Job | None = None) -> dict[str, Any]:
        """One of the small records that come and go, or nothing if it is not there."""
        try:
            return read_record(self._note_path(name, job), FORMAT)
        except FileNotFoundError:
            return {}

    def write_note(self, name: str, record: dict[str, Any], job: Job | None = None) -> None:
        write_record(self._note_path(name, job), record, FORMAT)

    def drop_note(self, name: str, job: Job | None = None) -> None:
        self._note_path(name, job).unlink(missing_ok=True)

    def read_log(self, last_bytes: int | None = None) -> str:
        if not self.log.is_file():
            return ""
        with self.log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - last_bytes) if last_bytes else 0)
            return file.read().decode(errors="replace")

    def _note_path(self, name: str, job: Job | None) -> Path:
        return self.file(job, f"{name}.json") if job else self.path / f"{name}.json"


def all_runs() -> list[Run]:
    """In no particular order, damaged ones included."""
    workspace = Workspace.current()
    folders = [] if workspace.read_only else workspace.folder("runs").glob("[!.]*")
    return [Run(folder) for folder in folders if folder.is_dir()]


def find_run(name: str) -> Run:
    """A run by its id, or by a part of the id that no other has."""
    runs = all_runs()
    found = [run for run in runs if run.id == name] or [run for run in runs if name and name in run.id]
    if len(found) > 1:
        raise InputError(f"{name!r} fits several runs: {listing(sorted(run.id for run in found), most=5)}.")
    if not found:
        raise InputError(f"There is no run {name!r}. `recallscope jobs` lists those in this workspace.")
    return found[0]
