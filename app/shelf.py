"""The facts, directions and recipes that a user keeps in the workspace. Nothing here overwrites anything."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Literal

from interp.directions import Direction
from interp.errors import InputError, listing
from interp.facts import Facts, read_facts
from interp.storage import atomic, read_record, write_record, write_text
from interp.workspace import Workspace

FORMAT = 1
_TABLE, _RECORD = "facts.csv", "about.json"


def fact_files() -> dict[str, Path]:
    return {table.parent.name: table for table in _listed("facts", f"[!.]*/{_TABLE}")}


def fact_file(name: str) -> Path:
    read_record(fact_files()[name].with_name(_RECORD), FORMAT)
    return fact_files()[name]


def keep_facts(facts: Facts, file_name: str) -> str:
    """Returns the name that they are kept under."""
    workspace = Workspace.current()
    workspace.permit("add facts")
    for name in _names(Path(file_name).stem):
        if not (folder := workspace.folder("facts") / name).exists():
            with atomic(folder) as draft:
                write_record(draft / _RECORD, {"from": file_name}, FORMAT)
                facts.to_frame().to_csv(draft / _TABLE, index=False)
            break
        if (folder / _TABLE).is_file() and read_facts(folder / _TABLE).digest == facts.digest:
            break
    return name


def direction_files() -> dict[str, Path]:
    return {file.stem: file for file in _listed("directions", "[!.]*.safetensors")}


def find_direction(name: str) -> Direction:
    """One that is kept, by its name, or any by its file."""
    if name in (kept := direction_files()):
        return Direction.load(kept[name])
    Workspace.current().permit("read a direction from a file")
    if not Path(name).expanduser().is_file():
        known = f", or one of: {listing(kept)}" if kept else ""
        raise InputError(f"There is no saved direction {name!r}. Give the file that one was saved to{known}.")
    return Direction.load(Path(name).expanduser())


def keep_direction(direction: Direction, wanted: str) -> Path:
    workspace = Workspace.current()
    workspace.permit("save a direction")
    paths = (workspace.folder("directions") / f"{name}.safetensors" for name in _names(wanted))
    direction.save(path := next(path for path in paths if not path.exists()))
    return path


def recipe_files() -> dict[str, Path]:
    return {file.name: file for file in _listed("recipes", "[!.]*.toml")}


def keep_recipe(toml: str, wanted: str) -> Path:
    workspace = Workspace.current()
    workspace.permit("save a recipe")
    paths = (workspace.folder("recipes") / f"{name}.toml" for name in _names(wanted))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == toml.encode())
    write_text(path, toml)
    return path


def _listed(kind: Literal["facts", "directions", "recipes"], pattern: str) -> list[Path]:
    workspace = Workspace.current()
    return [] if workspace.read_only else sorted(workspace.folder(kind).glob(pattern))


def _names(wanted: str) -> Iterator[str]:
    """Safe as a file's name: the wanted one, then numbered ones."""
    yield (name := re.sub(r"[^\w-]+", "-", wanted).strip("-")[:60] or "unnamed")
    yield from (f"{name}-{number}" for number in count(2))
