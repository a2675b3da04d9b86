"""Where things are: the user's workspace, and the files that ship with the product."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import platformdirs

from interp.errors import InputError

WORKSPACE_VARIABLE = "RECALLSCOPE_WORKSPACE"
READ_ONLY_VARIABLE = "RECALLSCOPE_READ_ONLY"

Kind: TypeAlias = Literal[
    "runs", "models", "facts", "forms", "taught", "directions", "recipes", "samples", "cache", "slots"
]


@dataclass(frozen=True)
class Workspace:
    """The one folder that holds all that a user makes."""

    root: Path
    read_only: bool = False

    @classmethod
    def current(cls) -> "Workspace":
        root = os.environ.get(WORKSPACE_VARIABLE) or platformdirs.user_data_dir("recallscope")
        return cls(Path(root).expanduser().absolute(), os.environ.get(READ_ONLY_VARIABLE) == "1")

    def folder(self, kind: Kind) -> Path:
        return self.root / kind

    def permit(self, action: str) -> None:
        """The check that every write, download and path from outside passes."""
        if self.read_only:
            raise InputError(f"This workbench is read-only, so it cannot {action}.")


def shipped(folder: Literal["assets", "checkpoints"]) -> Path:
    """A folder that lies in the root of a checkout, and under `recallscope_data` in an installed wheel."""
    root = Path(__file__).resolve().parents[1]
    installed = root / "recallscope_data" / folder
    return installed if installed.is_dir() else root / folder
