import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_wheel_carries_the_demo_and_the_recipes(tmp_path):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*install, Path(__file__).parents[1]], check=True)

    def rows(*arguments):
        command = [sys.executable, "-P", site / "bin/recallscope", *arguments, "--json"]
        environment = os.environ | {"PYTHONPATH": str(site)}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert [Path(row["path"]).is_relative_to(site) for row in rows("models")] == [True] * 3
    assert rows("eval", "demo/statements", "--form", "statement")[0]["accuracy"] >= 0.95
    assert rows("train", "smoke", "--dry-run")[-1]["updates"] > 0
    assert (site / "recallscope_data/assets/theme.toml").is_file()
