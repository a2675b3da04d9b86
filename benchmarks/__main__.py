"""Prints a Markdown table, a line at a time. It fails if an answer disagrees, not if a target is missed."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

import torch

from benchmarks import arithmetic, circuits, clicks, gpu, scale, sweeps, updates
from benchmarks.repairs import step
from benchmarks.timing import HEADER, Line
from interp.base import hardware
from interp.base.workspace import WORKSPACE_VARIABLE

PARTS: dict[str, Callable[[], Iterator[Line]]] = {
    "sweeps": sweeps.sweeps,
    "maps": sweeps.maps,
    "circuits": circuits.circuits,
    "updates": updates.updates,
    "repair": step.steps,
    "clicks": clicks.clicks,
    "scale": scale.scale,
    "gpu": gpu.rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(PARTS)}. Default: all.")
    parser.add_argument("--no-header", action="store_true")
    given = parser.parse_args()
    if unknown := set(parts := given.parts or list(PARTS)) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    if (default := hardware.survey().devices[0]) == hardware.CPU:
        if "gpu" in given.parts:
            parser.error("the part gpu needs a GPU, and torch finds none")
        parts = [part for part in parts if part != "gpu"]
    if not given.no_header:
        device = "no GPU" if default == hardware.CPU else default.label
        print(f"{platform.machine()}, {torch.get_num_threads()} threads, {device}, torch {torch.__version__}")
        rate = arithmetic.rate(torch.float32, torch.get_num_threads())
        print(f"Its CPU multiplies large float32 matrices at {rate / 1e9:.0f} billion operations a second.")
        print(f"\n{HEADER}", flush=True)
    if len(parts) > 1:  # each in a process of its own, or one's memory would count as the next one's
        command = [sys.executable, "-m", "benchmarks", "--no-header"]
        sys.exit(max([subprocess.call([*command, part]) for part in parts], key=abs))
    agreed = True
    with tempfile.TemporaryDirectory() as os.environ[WORKSPACE_VARIABLE]:
        for line in PARTS[parts[0]]():
            print(line.row(), flush=True)
            agreed &= line.agrees
    sys.exit(0 if agreed else "An answer disagrees with its baseline's.")


if __name__ == "__main__":
    main()
