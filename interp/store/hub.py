"""Fetching a model from Hugging Face: its size first, and only the files that are safe to load."""

import json
import re
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from interp.base.errors import InputError, gist, size
from interp.base.progress import is_watched, report

NAME = re.compile(r"[A-Za-z0-9][\w.-]*(/[A-Za-z0-9][\w.-]*)?(@[\w./-]+)?")
SETTINGS = (
    "*config.json",
    "*.index.json",
    "tokenizer*",
    "*token*.json",
    "vocab*",
    "merges.txt",
    "*.model",
    "*.jinja",
)
SAFE, PICKLES = ("*.safetensors",), ("pytorch_model*.bin", "adapter_model.bin")
DUPLICATE = "consolidated"  # Mistral ships its weights a second time, in its own format

_announce: ContextVar[Callable[[str, int], None] | None] = ContextVar("announce", default=None)


class Unavailable(InputError):
    """The hub has no such model, or does not answer."""


class Declined(Exception):
    """What a callback of `announcing` raises to prevent a download."""


@contextmanager
def announcing(callback: Callable[[str, int], None]) -> Iterator[None]:
    """Call `callback(name, bytes)` before weights are downloaded."""
    token = _announce.set(callback)
    try:
        yield
    finally:
        _announce.reset(token)


def pickle_refusal(name: str) -> InputError:
    return InputError(
        f"{name} has its weights only in a pickle (pytorch_model.bin), a format that can hold code. If you "
        "trust it, allow pickles (--allow-pickle); torch's weights-only loader then reads it."
    )


@cache
def fetch(name: str, *, weights: bool, allow_pickle: bool) -> Path:
    """The folder of NAME or NAME@REVISION. What is in the cache serves when the hub does not answer."""
    try:
        return _fetch(name, weights, allow_pickle)
    except (InputError, Declined):
        raise
    except Exception as error:  # the hub's client raises those of its HTTP library as well as its own
        if folder := cached(name, weights=weights):
            return folder
        raise _explained(name, error) from error


def cached(name: str, *, weights: bool) -> Path | None:
    """The folder, if it is on this machine. The hub is not asked."""
    for patterns in ([*SETTINGS, *SAFE], [*SETTINGS, *PICKLES]) if weights else (SETTINGS,):
        with suppress(Exception):
            folder = Path(_snapshot(name, patterns, local_files_only=True))
            if not weights or _has_all_weights(folder):
                return folder
    return None


def repository_of(folder: Path) -> str | None:
    """The name of the model that this folder was downloaded from, if it is in the hub client's cache."""
    kept = folder.parent.parent.name
    if folder.parent.name != "snapshots" or not kept.startswith("models--"):
        return None
    return kept.removeprefix("models--").replace("--", "/")


@cache
def revisions(repository: str) -> tuple[str, ...]:
    """Its branches and tags. Those in the cache serve when the hub does not answer."""
    from huggingface_hub import constants, list_repo_refs

    try:
        found = list_repo_refs(repository)
    except Exception as error:  # as in `fetch`
        refs = Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}" / "refs"
        if len(kept := sorted(file.name for file in refs.glob("*") if file.is_file())) > 1:
            return tuple(kept)
        raise Unavailable(
            f"The revisions of {repository} are not known. {_explained(repository, error)}"
        ) from error
    return tuple(sorted(one.name for one in (*found.branches, *found.tags)))


def _has_all_weights(folder: Path) -> bool:
    """A download that broke off leaves some of the shards."""
    present = {file.name for pattern in (*SAFE, *PICKLES) for file in folder.glob(pattern)}
    indexed = [
        set(json.loads(file.read_bytes())["weight_map"].values()) for file in folder.glob("*.index.json")
    ]
    return any(shards <= present for shards in indexed) or bool(present.difference(*indexed))


def _snapshot(name: str, patterns: Any, **options: Any) -> Any:
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    chosen: dict[str, Any] = {"allow_patterns": list(patterns), "ignore_patterns": ["*/*", f"{DUPLICATE}*"]}
    chosen |= {"tqdm_class": _counter({})} | options
    return snapshot_download(repository, revision=revision or None, **chosen)


def _fetch(name: str, weights: bool, allow_pickle: bool) -> Path:
    folder = Path(_snapshot(name, SETTINGS))
    if not weights:
        return folder
    if not (files := _snapshot(name, patterns := SAFE, dry_run=True)):
        if not (files := _snapshot(name, patterns := PICKLES, dry_run=True)):  # type: ignore[assignment]
            raise InputError(
                f"{name} holds no weights that transformers reads. A GGUF or ONNX file will not do."
            )
        if not allow_pickle:
            raise pickle_refusal(name)
    if missing := sum(file.file_size for file in files if file.will_download):
        _require_room(name, folder, missing)
        if announce := _announce.get():
            announce(name, missing)
        _download(name, patterns, missing)
    return folder


def _require_room(name: str, folder: Path, missing: int) -> None:
    """Only on the disk, since a model that is too large for the memory can run from there."""
    if missing > (free := shutil.disk_usage(folder).free):
        raise InputError(f"{name} is {size(missing)}, and the disk of {folder} has {size(free)} free.")


def _download(name: str, patterns: Any, total: int) -> None:
    """Unless somebody is watching, the hub's client draws its own bar. A stop does not end it."""
    if not is_watched():
        _get_weights(name, patterns, None)
        return
    pool, counts, megabytes = ThreadPoolExecutor(1), dict[int, float](), max(round(total / 1e6), 1)
    download = pool.submit(_get_weights, name, patterns, _counter(counts))
    pool.shutdown(wait=False)
    while not download.done():
        report(min(int(max(list(counts.values()), default=0) / 1e6), megabytes), megabytes)
        time.sleep(0.1)
    download.result()
    report(megabytes, megabytes)


def _get_weights(name: str, patterns: Any, bar: type | None) -> None:
    try:
        # Without a connection, the client falls back on whatever the cache has.
        if not _has_all_weights(Path(_snapshot(name, patterns, tqdm_class=bar))):
            raise FileNotFoundError("some of its files are missing")
    except Exception as error:
        if isinstance(explained := _explained(name, error), Unavailable):
            raise InputError(
                f"The download of {name} broke off ({gist(error).rstrip('.')}). Try again: the files that "
                "are complete are kept."
            ) from error
        raise explained from error


def _counter(counts: dict[int, float]) -> type:
    """In place of the hub client's progress bars: it draws nothing, and keeps each one's count."""
    from huggingface_hub.utils.tqdm import tqdm

    class Counter(tqdm):
        def __init__(self, *given: Any, **options: Any) -> None:
            super().__init__(*given, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            counts[id(self)] = counts.get(id(self), 0) + (n or 0)

    return Counter


def _explained(name: str, error: Exception) -> InputError:
    from huggingface_hub import errors

    repository, _, revision = name.partition("@")
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, errors.GatedRepoError):
            return InputError(
                f"{repository} is gated. Accept its terms on its Hugging Face page, and sign in on this "
                "machine with `hf auth login`."
            )
        if isinstance(cause, errors.RevisionNotFoundError):
            return InputError(f"{repository} has no branch, tag or commit {revision!r}.")
        if isinstance(cause, errors.RepositoryNotFoundError):
            return Unavailable("Hugging Face has none of that name, or none that you are signed in for.")
        cause = cause.__cause__
    return Unavailable(f"Hugging Face could not be asked, or refused ({type(error).__name__}).")
