"""Running the code that a page exports."""

import json
import math

import pytest


def run(code):
    exec(code, names := {})
    return names


def numbers(value):
    """All that a figure or a table holds, flat, less the texts that round a number."""
    if isinstance(value, dict):
        return [one for key, own in sorted(value.items()) if "text" not in key for one in numbers(own)]
    if isinstance(value, list | tuple):
        return [one for own in value for one in numbers(own)]
    return [None if isinstance(value, float) and math.isnan(value) else value]


def drawn(figure):
    return numbers(json.loads(figure.to_json())["data"])


def check_code(offered):
    assert offered
    for name, shown in offered.items():
        made = run(shown.code)
        if shown.figure:
            assert drawn(made["figure"]) == pytest.approx(drawn(shown.figure), abs=2e-3), name
        else:
            kept = [
                c for c in ("subject", "form", "output", "hit", "verdict", "accuracy") if c in shown.frame
            ]
            assert made["frame"][kept].to_numpy().tolist() == shown.frame[kept].to_numpy().tolist(), name
