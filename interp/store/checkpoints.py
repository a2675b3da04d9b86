"""Finding a model's files, and what can be known from them without torch."""

from __future__ import annotations

import difflib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from interp.base.errors import InputError, listing
from interp.base.files import read_record, write_record, write_text
from interp.base.workspace import Workspace, shipped
from interp.data.facts import CARD, FACTS, Facts, read_kept
from interp.data.forms import Form
from interp.store import added_models, hub, run_models, shared_models

ADAPTER, EVALUATION = "adapter_config.json", "evaluation.csv"
TRAINED_IN = "base-quantization.json"
FORMAT = 1
_NO_SHARDS = (hub.DUPLICATE, "adapter", "optimizer")
_TEXT_COLUMNS = ("subject", "relation", "form", "prompt", "answer", "output")
_GAPS = {"pool_top1": [""], "margin": [""]}  # where an answer has no rival


@dataclass(frozen=True)
class Card:
    """What a run wrote about a checkpoint. `relation` and `split` pick the facts that it is tested on."""

    recipe: str
    stages: list[str]
    seed: int
    step: int
    relation: str | None
    split: str


@dataclass(frozen=True)
class Checkpoint:
    """A Hugging Face folder under the name that the user knows it by, with the `base` that they named."""

    name: str
    path: Path
    base: str | None = None
    allow_pickle: bool = False

    @property
    def card(self) -> Card | None:
        if not (self.path / CARD).is_file():
            return None
        try:
            return Card(**read_record(self.path / CARD, FORMAT))
        except TypeError as error:
            raise InputError(f"{self.path / CARD} is damaged: {error}.") from error

    @property
    def world(self) -> Facts | None:
        """All the facts that came with the checkpoint."""
        file = self.holder(FACTS) / FACTS
        return _facts(file, _stamp(file)) if file.is_file() else None

    def holder(self, name: str) -> Path:
        """The folder to look for a file in. An adapter of ours leaves to its base what it has not changed."""
        if (self.path / name).is_file() or not (self.card and (base := self.adapter_base)):
            return self.path
        return base.holder(name)

    def facts(self, relation: str | None = None, split: str | None = None) -> Facts:
        """The facts that the checkpoint is tested on, or those of another relation or split."""
        if (world := self.world) is None:
            raise InputError(f"{self.name} comes with no facts. Give a file of them (--facts FILE).")
        return world.where(**self.part(relation, split))

    def probed_facts(self, relation: str | None = None, split: str | None = None) -> Facts:
        return (self.world or self.facts()).where(**self.part(relation, split, probed=True))

    def part(self, relation: str | None, split: str | None, *, probed: bool = False) -> dict[str, str | None]:
        """With the card's defaults. A probe takes every relation, and with a test half the other too."""
        if card := self.card:
            relation = relation or (None if probed else card.relation)
            split = split or (None if probed and card.split == "test" else card.split)
        return {"relation": relation, "split": split}

    @property
    def adapter_settings(self) -> dict[str, Any] | None:
        """Its adapter_config.json, if it has one."""
        if not (file := self.path / ADAPTER).is_file():
            return None
        try:
            settings = dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error}.") from error
        if "peft_type" in settings:
            return settings
        if self.model_files:  # as MLX leaves it beside a fused model
            return None
        maker = "MLX's" if "lora_parameters" in settings else "another trainer's"
        raise InputError(
            f"{self.name} is an adapter in {maker} format, and only PEFT's is read. Merge it into its base "
            "with the tool that trained it, and give the folder of the merged model."
        )

    @property
    def adapter_base(self) -> Checkpoint | None:
        """The model that this folder is an adapter for, if it has an adapter and no model of its own."""
        return None if self.model_files or self.adapter_settings is None else self.named_base()

    def named_base(self) -> Checkpoint:
        """The base that the user named, or else the one that the adapter names."""
        settings = self.adapter_settings or {}
        if not (base := self.base or settings.get("base_model_name_or_path")):
            raise InputError(f"{self.path / ADAPTER} names no base model. Name it (--base MODEL).")
        if base.startswith("../") and (beside := self.path.parent / base[3:]).is_dir():
            return Checkpoint(beside.name, beside)
        if (
            not self.base
            and settings.get("revision")
            and hub.NAME.fullmatch(base)
            and not Path(base).exists()
        ):
            base += f"@{settings['revision']}"
        try:
            found = find(base, allow_pickle=self.allow_pickle)
        except InputError as error:
            raise InputError(
                f"{self.name} is an adapter, and needs its base (--base MODEL). {error}"
            ) from error
        if found.path.resolve() == self.path.resolve() and not self.model_files:
            raise InputError(f"The adapter {self.name} names itself as its base. Name that (--base MODEL).")
        return found

    @property
    def tokenizer_folder(self) -> Path:
        """A Trainer often saves the tokenizer only above its checkpoints, or not at all."""
        for folder in (self.path, *[self.path.parent] * self.path.name.startswith("checkpoint-")):
            if _files(folder, ("tokenizer.*", "vocab*", "*.model")):
                return folder
        if lender := self.adapter_base or (find(self.base, weights=False) if self.base else None):
            return lender.tokenizer_folder
        raise InputError(
            f"{self.name} holds no tokenizer. Name the model that it was trained from (--base MODEL), or "
            "save one there with tokenizer.save_pretrained(folder)."
        )

    @property
    def model_files(self) -> list[Path]:
        """Those that transformers reads a whole model from, in its order of preference."""
        if not (self.path / "config.json").is_file():
            return []
        shards = [file for file in _files(self.path, hub.SAFE) if not file.name.startswith(_NO_SHARDS)]
        return (
            _files(self.path, ("model.safetensors",)) or shards or _files(self.path, ("pytorch_model*.bin",))
        )

    @property
    def adapter_files(self) -> list[Path]:
        return _files(self.path, ("adapter_model.safetensors",)) or _files(self.path, ("adapter_model.bin",))

    @property
    def weights(self) -> list[Path]:
        """The files that are loaded; of an adapter, its base's too."""
        own = self.model_files + self.adapter_files
        return own + (base.weights if (base := self.adapter_base) else [])

    @property
    def quantization(self) -> str | None:
        """How its weights are quantised in their files, if they are; for an adapter, its base's."""
        if base := self.adapter_base:
            return base.quantization
        try:
            return quantization_in(
                json.loads((self.path / "config.json").read_bytes())["quantization_config"]
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError):  # loading reports any damage
            return None

    @property
    def trained_in(self) -> str | None:
        """The quantisation of the base on which a repair trained this adapter."""
        return (
            read_record(file, FORMAT).get("quantize") if (file := self.path / TRAINED_IN).is_file() else None
        )

    def note_trained_in(self, quantize: str) -> None:
        write_record(self.path / TRAINED_IN, {"quantize": quantize}, FORMAT)

    @property
    def fingerprint(self) -> str:
        """A hash of the weights, the configuration and the tokenizer."""
        files = _files(self.path, hub.SAFE + hub.PICKLES + hub.SETTINGS)
        files = [file for file in files if not file.name.startswith(hub.DUPLICATE)]
        if base := self.adapter_base:
            lent = [base.fingerprint]
        else:
            folder = self.tokenizer_folder
            files, lent = files + (_files(folder, hub.SETTINGS) if folder != self.path else []), []
        parts = [*(f"{file.name} {_digest(file, _stamp(file))}" for file in files), *lent]
        return xxhash.xxh3_64_hexdigest("\n".join(parts).encode())

    def saved_evaluation(self) -> pd.DataFrame | None:
        """The rows per fact and form that the run wrote."""
        if self.card is None or not (file := self.path / EVALUATION).is_file():
            return None
        return _evaluation(self, _stamp(file)).copy()

    def describe(self, card: Card) -> None:
        write_record(self.path / CARD, asdict(card), FORMAT)

    def save_facts(self, world: Facts) -> None:
        write_text(self.path / FACTS, world.to_frame().to_csv(index=False))

    def save_evaluation(self, each: pd.DataFrame) -> None:
        """Less the prompts where they are all the facts' own, since a biography's are long."""
        facts = self.facts()
        distinct = len({(fact.subject, fact.relation) for fact in facts}) == len(facts)
        if distinct and all(set(each["form"]) <= fact.prompts.keys() for fact in facts[:1]):
            each = each.drop(columns="prompt")
        write_text(self.path / EVALUATION, each.to_csv(index=False, float_format="%.4f"))


def quantization_in(settings: Mapping[str, Any] | None) -> str | None:
    """The name of what a `quantization_config` describes, such as int8, nf4 or gptq."""
    if not settings:
        return None
    if settings.get("load_in_4bit"):
        return str(settings.get("bnb_4bit_quant_type", "fp4"))
    method = settings.get("quant_method", "an unknown format")
    return "int8" if settings.get("load_in_8bit") else str(getattr(method, "value", method))


def _files(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (each click asks this many times)
    return [file for file in _matching(folder, tuple(names), patterns) if file.is_file()]


@lru_cache(maxsize=1024)
def _matching(folder: Path, names: tuple[str, ...], patterns: tuple[str, ...]) -> list[Path]:
    return [folder / name for name in sorted(names) if any(fnmatchcase(name, one) for one in patterns)]


def _stamp(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=4096)
def _digest(file: Path, stamp: tuple[int, ...]) -> str:
    digest = xxhash.xxh3_128()
    with file.open("rb") as handle:
        while block := handle.read(2**22):
            digest.update(block)
    return digest.hexdigest()


@lru_cache(maxsize=32)
def _facts(file: Path, stamp: tuple[int, ...]) -> Facts:
    return read_kept(file)


@lru_cache(maxsize=64)
def _evaluation(checkpoint: Checkpoint, stamp: tuple[int, ...]) -> pd.DataFrame:
    texts = dict.fromkeys(_TEXT_COLUMNS, str)
    each = pd.read_csv(checkpoint.path / EVALUATION, dtype=texts, keep_default_na=False, na_values=_GAPS)
    if "prompt" not in each:
        facts = {(fact.subject, fact.relation): fact for fact in checkpoint.facts()}
        asked = zip(each["subject"], each["relation"], each["form"], strict=True)
        each.insert(3, "prompt", [Form(form).fill(facts[s, r])[0] for s, r, form in asked])
    return each


@cache
def shipped_models() -> tuple[Checkpoint, ...]:
    root = shipped("checkpoints")
    folders = sorted(card.parent for card in root.glob(f"*/*/{CARD}"))
    return tuple(Checkpoint(folder.relative_to(root).as_posix(), folder) for folder in folders)


@cache
def shipped_run() -> dict[int, Checkpoint]:
    """By step, the adapters of one short run. They open by name, but no list of models has them."""
    root = shipped("checkpoints")
    folders = {int(one.name.rpartition("-")[2]): one for one in root.glob("list-lesson/checkpoint-*")}
    return {step: Checkpoint(one.relative_to(root).as_posix(), one) for step, one in sorted(folders.items())}


def public_models() -> tuple[Checkpoint, ...]:
    """Those that every visitor can open."""
    return *shipped_models(), *shipped_run().values()


def catalogue() -> list[Checkpoint]:
    """The shipped models, then each finished model of a run as RUN/ARM; for a visitor, the shared ones."""
    if Workspace.current().read_only:
        return [*shipped_models(), *(_shared(own[0]) for own in shared_models.models().values())]
    return [*shipped_models(), *(one for run in run_models.stamps() for one in _finished(*run))]


@lru_cache(maxsize=2**14)
def _finished(run: str, stamp: tuple[int, ...]) -> list[Checkpoint]:
    folders = sorted((card.parent for card in Path(run).glob(f"models/[!.]*/{CARD}")), reverse=True)
    return [Checkpoint(f"{Path(run).name}/{path.name}", path) for path in folders if "@" not in path.name]


def _shared(place: shared_models.Place) -> Checkpoint:
    return Checkpoint(place.name, Path(place.path), place.base, place.allow_pickle)


def find(
    name: str | Path,
    *,
    allow_pickle: bool = False,
    weights: bool = True,
    base: str | Path | None = None,
    online: bool = True,
) -> Checkpoint:
    """A model by a name from the catalogue, a folder, or a Hugging Face name, downloaded if `online`."""
    name = str(name).strip()
    if checkpoint := next((c for c in public_models() if c.name == name), None):
        return checkpoint
    if (workspace := Workspace.current()).read_only:
        for place in (
            place for own in shared_models.models().values() for place in own if place.name == name
        ):
            return _shared(place)
    workspace.permit(f"open {name!r}, only the shipped models and those that the owner has shared")
    if own := added_models.read(name):
        allow_pickle, base = allow_pickle or own.allow_pickle, base or own.base
    shown, path = _locate(own.source if own else name, allow_pickle, weights, online)
    return Checkpoint(name if own else shown, path, str(base) if base else None, allow_pickle)


def _locate(name: str, allow_pickle: bool, weights: bool, online: bool) -> tuple[str, Path]:
    (run, _, arm), given = name.partition("/"), Path(name).expanduser()
    saves = [path for path in given.glob("checkpoint-*") if path.name[11:].isdecimal()]  # a Trainer's
    latest = sorted(saves, key=lambda path: -int(path.name[11:]))[:1]
    for folder in (Workspace.current().folder("runs") / run / "models" / arm, given, *latest):
        if name and any((folder / file).is_file() for file in ("config.json", ADAPTER)):
            return f"{name.rstrip('/')}/{folder.name}" if folder in latest else name, folder.absolute()
    if model := run_models.locate(name, CARD):
        return f"{model.parents[1].name}/{model.name}", model
    known = [*(checkpoint.name for checkpoint in catalogue()), *added_models.files()]
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    advice = (f"Did you mean {close[0]}? " if close else "") + (
        f"Give a folder that holds a config.json, a Hugging Face name, or one of: {listing(known, most=6)}."
    )
    if name and given.exists():
        # peft saves an adapter that has a name of its own in a folder of that name.
        if inner := {str(one.parent) for file in ("config.json", ADAPTER) for one in given.glob(f"*/{file}")}:
            advice = f"Give one of the folders in it: {listing(sorted(inner), most=6)}."
        raise InputError(f"{name} is not a model's folder. {advice}")
    if not hub.NAME.fullmatch(name) or any(other.startswith(f"{run}/") for other in known):
        raise InputError(f"There is no model named {name!r}. {advice}")
    if not online:
        if kept := hub.cached(name, weights=weights):
            return name, kept
        raise InputError(
            f"There is no model named {name!r} on this machine. If Hugging Face has it, type its name."
        )
    try:
        return name, hub.fetch(name, weights=weights, allow_pickle=allow_pickle)
    except hub.Unavailable as error:
        raise hub.Unavailable(f"There is no model named {name!r} here. {error} {advice}") from error
