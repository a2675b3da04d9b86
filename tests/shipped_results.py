"""`python -m tests.shipped_results` computes checkpoints/results.json again."""

import os
from tempfile import TemporaryDirectory
from unittest.mock import patch

from app.compute import results, shipped_results
from tests.app.pages import errors, first_visit

OPENINGS = {
    "grafts": ("Compare", {}),
    "over training": ("Compare", {"compare.view": "steps"}),
    "who writes": ("Circuits", {}),
    "circuit": ("Circuits", {"circuits.view": "circuit"}),
}


def opened(name):
    """As on a first visit."""
    page, state = OPENINGS[name]
    app = first_visit(page, **{"facts.most": None} | state)
    assert not errors(app)
    return app


def computed():
    """The views that the openings ask for, each with its result, which no cache has held."""
    found = {}

    def compute(view):
        if (name := results.key(view)) not in found:
            found[name] = view, view.compute()
        return found[name][1].copy()

    with patch.object(results, "known", lambda _: None), patch.object(results, "result", compute):
        for name in OPENINGS:
            opened(name)
    return list(found.values())


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["RECALLSCOPE_WORKSPACE"]:
        shipped_results.write(computed())
