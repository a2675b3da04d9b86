"""The package as a user gets it: in a new environment, away from the checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_installed_package_serves_the_demo_trains_and_reports(workbench, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    home, pins = tmp_path / "environment", ROOT / "constraints.txt"
    subprocess.run([sys.executable, "-m", "venv", home], check=True)

    def pip(*arguments):
        subprocess.run([home / "bin/pip", "--quiet", *arguments], check=True)

    if not (package := os.environ.get("RECALLSCOPE_PACKAGE")):
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    pip("install", "--no-compile", re.search("^torch==.*", pins.read_text(), re.MULTILINE)[0])
    pip("install", "--no-compile", "--constraint", pins, package)
    workbench.server.command = [program := home / "bin/recallscope"]

    def rows(*arguments):
        return json.loads(subprocess.check_output([program, *arguments, "--json"], cwd=tmp_path))

    assert [Path(row["path"]).is_relative_to(home) for row in rows("models")] == [True] * 8
    (run,) = rows("train", "smoke")
    assert rows("eval", f"{run['id']}/statements", "--form", "statement")[0]["accuracy"] > 0.5
    assert rows("report", "demo/statements", "--most", "8", "-o", "report.html")[0]["figures"] == 4
    workbench.server.start()
    workbench.open("patch")
    expect(workbench.headline).to_contain_text("lifts list accuracy")
