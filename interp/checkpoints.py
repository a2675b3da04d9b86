"""Finding a model's files, and what can be known from them without torch."""

from __future__ import annotations

import difflib
import json
import re
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from pathlib import Path

import pandas as pd
import xxhash

from interp import trained
from interp.errors import InputError, listing
from interp.facts import Facts, read_facts
from interp.forms import Form
from interp.storage import read_record, write_record, write_text
from interp.workspace import Workspace, shipped

CARD, FACTS, EVALUATION = "recallscope.json", "facts.csv", "evaluation.csv"
FORMAT = 1
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin")
_SETTINGS = ("*config.json", "*.index.json", "tokenizer*", "*token*.json", "vocab*", "merges.txt", "*.model")
_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*(/[A-Za-z0-9][\w.-]*)?")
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
    """A Hugging Face folder under the name that the user knows it by."""

    name: str
    path: Path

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
            raise InputError(
                f"{self.name} comes with no facts. Give a CSV file with the columns subject, relation "
                "and answer (--facts FILE)."
            )
        if card := self.card:
            relation, split = relation or card.relation, split or card.split
        return world.where(relation=relation, split=split)

    def probed_facts(self, relation: str | None = None) -> Facts:
        """Of every relation by default. Where it is tested on a test half, the other half comes too."""
        card, world = self.card, self.world or self.facts()
        return world.where(relation=relation, split=card.split if card and card.split != "test" else None)

    @property
    def adapter_base(self) -> Checkpoint | None:
        """The model that this folder is a LoRA adapter for, if it is one."""
        settings = self.path / "adapter_config.json"
        if not settings.is_file() or (self.path / "config.json").is_file():
            return None
        try:
            base = json.loads(settings.read_bytes()).get("base_model_name_or_path")
        except ValueError as error:
            raise InputError(f"{settings} is damaged: {error}.") from error
        if not base:
            raise InputError(f"{settings} names no base model. Fill in its base_model_name_or_path.")
        if base.startswith("../") and (beside := self.path.parent / base[3:]).is_dir():
            return Checkpoint(beside.name, beside)
        return find(base)

    @property
    def fingerprint(self) -> str:
        """A hash of the weights, the configuration and the tokenizer."""
        files = sorted({file for pattern in _WEIGHTS + _SETTINGS for file in self.path.glob(pattern)})
        parts = [f"{file.name} {_digest(file, _stamp(file))}" for file in files if file.is_file()]
        if base := self.adapter_base:
            parts.append(base.fingerprint)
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
        if all(set(each["form"]) <= fact.prompts.keys() for fact in self.facts()[:1]):
            each = each.drop(columns="prompt")
        write_text(self.path / EVALUATION, each.to_csv(index=False, float_format="%.4f"))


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
    return read_facts(file)


@lru_cache(maxsize=64)
def _evaluation(checkpoint: Checkpoint, stamp: tuple[int, ...]) -> pd.DataFrame:
    texts = dict.fromkeys(_TEXT_COLUMNS, str)
    each = pd.read_csv(checkpoint.path / EVALUATION, dtype=texts, keep_default_na=False, na_values=_GAPS)
    if "prompt" not in each:
        facts = {(fact.subject, fact.relation): fact for fact in checkpoint.facts()}
        asked = zip(each["subject"], each["relation"], each["form"], strict=True)
        each.insert(3, "prompt", [Form(form).fill(facts[s, r])[0] for s, r, form in asked])
    return each


def shipped_models() -> list[Checkpoint]:
    root = shipped("checkpoints")
    folders = sorted(card.parent for card in root.glob(f"*/*/{CARD}"))
    return [Checkpoint(folder.relative_to(root).as_posix(), folder) for folder in folders]


def catalogue() -> list[Checkpoint]:
    """The shipped models, then each finished model of the workspace's runs as RUN/ARM."""
    workspace = Workspace.current()
    if workspace.read_only:
        return shipped_models()
    cards = sorted(workspace.folder("runs").glob(f"[!.]*/models/[!.]*/{CARD}"), reverse=True)
    finished = [card.parent for card in cards if "@" not in card.parent.name]
    return shipped_models() + [Checkpoint(f"{path.parents[1].name}/{path.name}", path) for path in finished]


def find(name: str | Path, *, allow_pickle: bool = False, weights: bool = True) -> Checkpoint:
    """A model by a name from the catalogue, a folder, or a Hugging Face name, which is downloaded."""
    name, workspace = str(name).strip(), Workspace.current()
    if checkpoint := next((c for c in shipped_models() if c.name == name), None):
        return checkpoint
    workspace.permit(f"open {name!r}, only the shipped models")
    run, _, arm = name.partition("/")
    for folder in (workspace.folder("runs") / run / "models" / arm, Path(name).expanduser()):
        if name and any((folder / file).is_file() for file in ("config.json", "adapter_config.json")):
            return Checkpoint(name, folder.absolute())
    if model := trained.locate(name, CARD):
        return Checkpoint(f"{model.parents[1].name}/{model.name}", model)
    known = [checkpoint.name for checkpoint in catalogue()]
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    advice = (f"Did you mean {close[0]}? " if close else "") + (
        f"Give a folder that holds a config.json, a Hugging Face name, or one of: {listing(known, most=6)}."
    )
    if name and Path(name).expanduser().exists():
        raise InputError(f"{name} is not a model's folder. {advice}")
    if not _HUB_NAME.fullmatch(name) or any(other.startswith(f"{run}/") for other in known):
        raise InputError(f"There is no model named {name!r}. {advice}")
    try:
        return Checkpoint(name, _download(name, _WEIGHTS[: 3 if allow_pickle else 1] if weights else ()))
    except Exception as error:  # the hub's client raises those of its HTTP library as well as its own
        raise InputError(
            f"There is no model named {name!r} here, and Hugging Face gave none: it does not exist, is "
            f"gated, or cannot be reached ({type(error).__name__}). {advice}"
        ) from error


@cache
def _download(name: str, weights: tuple[str, ...]) -> Path:
    from huggingface_hub import snapshot_download

    patterns = [*_SETTINGS, "*.jinja", *weights]
    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*", "consolidated*"]))
