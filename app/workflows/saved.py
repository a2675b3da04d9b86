"""What a user keeps in the workspace: models, facts, forms and so on. Adding one overwrites nothing."""

import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

import numpy as np

from interp.base.damage import Survey, survey
from interp.base.errors import InputError, listing
from interp.base.files import atomic, read_record, withdraw, write_record, write_text
from interp.base.workspace import Kind, Workspace
from interp.data import relations
from interp.data.facts import FACTS, Facts, read_kept
from interp.data.forms import FORMS, Form
from interp.data.readers.fact_files import with_relation
from interp.specs.directions import Direction
from interp.store import added_models, kept_facts, shared_models
from interp.store.checkpoints import Checkpoint, catalogue, find, public_models

FORMAT = 1


def _form(file: Path) -> Form:
    return Form(file.stem, **read_record(file, FORMAT))


# The kinds that are one file each, with its suffix and what reads it.
SURVEYED: dict[Kind, tuple[str, Callable[[Path], object]]] = {
    "forms": (".json", _form),
    "directions": (".safetensors", Direction.load),
    "recipes": (".toml", lambda file: tomllib.loads(file.read_text(encoding="utf-8-sig"))),
}


def surveyed(kind: Kind) -> Survey:
    suffix, read = SURVEYED[kind]
    return survey(_listed(kind, f"[!.]*{suffix}"), read)


def fact_files() -> dict[str, Path]:
    """For a visitor, only the shared ones."""
    return kept_facts.files()


def fact_file(name: str) -> Path:
    if name in (files := fact_files()):
        return files[name]
    for folder in _listed("facts", "[!.]*"):
        if folder.name == name:
            kept_facts.check(folder)  # which says what is wrong with it
    raise InputError(f"There are no kept facts named {name!r}.")


def keep_facts(facts: Facts, file_name: str) -> str:
    """Returns the name that they are kept under."""
    with Workspace.current().writing("facts", "add facts") as root:
        whole = fact_files()
        for name in _names(Path(file_name).stem):
            if not (root / name).exists():
                with atomic(root / name) as draft:
                    kept_facts.write(draft, facts, {"from": file_name, "notes": facts.notes})
                break
            if name in whole and read_kept(whole[name]).digest == facts.digest:
                break
    return name


def fact_notes(name: str) -> list[str]:
    """On how their file was read."""
    return list(kept_facts.about(fact_file(name).parent).get("notes", ()))


def name_relation(name: str, relation: str) -> None:
    """Of kept facts whose file named none."""
    with Workspace.current().writing("facts", "name a relation"):
        folder = fact_file(name).parent
        if not (relation := relation.strip()):
            raise InputError("The relation is empty. Type what the answers are, such as capital.")
        if (facts := read_kept(folder / FACTS)).relations not in ([relations.UNNAMED], [relation]):
            raise InputError(f"The facts of {name} already have a relation: {listing(facts.relations)}.")
        notes = [note for note in fact_notes(name) if note != relations.NONE_NAMED]
        kept_facts.write(folder, with_relation(facts, relation), kept_facts.about(folder) | {"notes": notes})


def share_facts(name: str, shared: bool = True) -> None:
    """Let visitors use kept facts, or stop that."""
    with Workspace.current().writing("facts", "share facts"):
        kept_facts.set_shared(fact_file(name).parent, shared)


def shared_facts() -> list[str]:
    return [name for name, file in fact_files().items() if kept_facts.is_shared(file.parent)]


def keep_training_file(data: bytes, file_name: str) -> Path:
    """Under its own suffix, by which it is read."""
    suffix = re.sub(r"[^\w.]", "", Path(file_name).suffix)
    with Workspace.current().writing("taught", "add a training file") as folder:
        path = _place(folder, Path(file_name).stem, suffix, lambda one: one.read_bytes() == data)
        with atomic(path) as draft:
            draft.write_bytes(data)
    return path


def training_files() -> dict[str, Path]:
    return {file.name: file for file in _listed("taught", "[!.]*")}


def forms() -> dict[str, Form]:
    return {file.stem: _form(file) for file in surveyed("forms").whole}


def keep_form(form: Form, *, over: str | None = None) -> str:
    """Returns the name that it is kept under. `over` names the kept form that this is an edit of."""
    with Workspace.current().writing("forms", "save a form") as folder:
        same = {over, *(name for name, one in forms().items() if one == replace(form, name=name))}
        name = next(
            name
            for name in _names(form.name)
            if name in same or not (name in FORMS or (folder / f"{name}.json").exists())
        )
        record = {key: value for key, value in asdict(form).items() if key != "name"}
        write_record(folder / f"{name}.json", record, FORMAT)
        if over and over != name:
            _withdraw("forms", over)
    return name


def keep_model(model: added_models.Added, wanted: str) -> str:
    """Returns the name that it is known by from now on. Its files stay where they are."""
    workspace = Workspace.current()
    workspace.permit("add a model")
    found = find(model.source, allow_pickle=model.allow_pickle, base=model.base)
    if not found.fingerprint or not found.weights:
        raise InputError(f"{model.source} holds no weights. Save the model there with save_pretrained.")
    source, base = (
        str(Path(one).expanduser().absolute()) if one and Path(one).expanduser().is_dir() else one
        for one in (model.source, model.base)
    )
    taken = {one.name.partition("/")[0] for one in catalogue()}
    with workspace.writing("models", "add a model") as folder:
        name = next(one for one in _names(wanted) if not (one in taken or (folder / f"{one}.json").exists()))
        added_models.Added(source or model.source, base, model.allow_pickle).save(folder / f"{name}.json")
    return name


def share(name: str) -> None:
    """With the models that it needs in order to load, such as an adapter's base."""
    Workspace.current().permit("share a model")
    one = find(name)
    if one in public_models():
        raise InputError(f"{name} is a shipped model, which every visitor has.")
    if (
        one.name not in {*added_models.files(), *(own.name for own in catalogue())}
        and Path(name).expanduser().exists()
    ):
        raise InputError(
            f"Visitors would see the path {name}. Add the model under a name on the Data page first."
        )
    shared_models.add(list(_places(one)))


def _places(model: Checkpoint, above: tuple[str, ...] = ()) -> Iterator[shared_models.Place]:
    """Its own, and those of the models that lend it weights or a tokenizer."""
    lender = model.adapter_base or (find(model.base, allow_pickle=model.allow_pickle) if model.base else None)
    if lender and model.card and lender.path.parent == model.path.parent:
        lender = None  # an adapter of ours finds its base itself
    yield shared_models.Place(
        model.name, str(model.path), lender.name if lender else None, model.allow_pickle
    )
    if lender and lender.name not in (above := (*above, model.name)):
        yield from _places(lender, above)


def remove(kind: Kind, name: str) -> None:
    """Of a model, only the name goes."""
    with Workspace.current().writing(kind, f"remove {kind}"):
        if kind == "models":
            shared_models.remove(name)
        _withdraw(kind, name)


def _withdraw(kind: Kind, name: str) -> None:
    for path in _listed(kind, "[!.]*"):
        if name == (path.name if path.is_dir() else path.stem):
            withdraw(path)


def direction_files() -> dict[str, Path]:
    return {file.stem: file for file in surveyed("directions").whole}


def find_direction(name: str) -> Direction:
    """One that is kept, by its name, or any by its file."""
    for file in _listed("directions", "[!.]*.safetensors"):
        if file.stem == name:
            return Direction.load(file)
    Workspace.current().permit("read a direction from a file")
    if not Path(name).expanduser().is_file():
        known = f", or one of: {listing(kept)}" if (kept := direction_files()) else ""
        raise InputError(f"There is no saved direction {name!r}. Give the file that one was saved to{known}.")
    return Direction.load(Path(name).expanduser())


def keep_direction(direction: Direction, wanted: str) -> Path:
    stored = replace(direction, vector=tuple(np.array(direction.vector, np.float32).tolist()))
    with Workspace.current().writing("directions", "save a direction") as folder:
        whole = surveyed("directions").whole
        path = _place(
            folder, wanted, ".safetensors", lambda one: one in whole and Direction.load(one) == stored
        )
        direction.save(path)
    return path


def rename_direction(name: str, wanted: str) -> str:
    """Returns its new name."""
    with Workspace.current().writing("directions", "rename a direction") as folder:
        if not (old := direction_files().get(name)):
            raise InputError(f"There is no saved direction {name!r}.")
        return old.rename(_place(folder, wanted, old.suffix, old.samefile)).stem


def recipe_files() -> dict[str, Path]:
    return {file.name: file for file in surveyed("recipes").whole}


def keep_recipe(toml: str, wanted: str) -> Path:
    with Workspace.current().writing("recipes", "save a recipe") as folder:
        write_text(
            path := _place(folder, wanted, ".toml", lambda one: one.read_bytes() == toml.encode()), toml
        )
    return path


def _place(folder: Path, wanted: str, suffix: str, is_same: Callable[[Path], bool]) -> Path:
    """The first path that is free, or that holds the same thing already."""
    paths = (folder / f"{name}{suffix}" for name in _names(wanted))
    return next(path for path in paths if not path.exists() or is_same(path))


def _listed(kind: Kind, pattern: str) -> list[Path]:
    workspace = Workspace.current()
    return [] if workspace.read_only else sorted(workspace.folder(kind).glob(pattern))


def _names(wanted: str) -> Iterator[str]:
    """Safe as a file's name: the wanted one, then numbered ones."""
    yield (name := re.sub(r"[^\w-]+", "-", wanted).strip("-")[:60] or "unnamed")
    yield from (f"{name}-{number}" for number in count(2))
