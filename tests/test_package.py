"""What depends on the package's name, and would fail in silence if that were wrong."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pennant
from pennant.service.forecasts.fingerprint import code_version


@pytest.fixture
def installed(tmp_path):
    """Runs a script on a copy that is laid out like the wheel, beside a user's own files."""
    shutil.copytree(Path(pennant.__file__).parent, "site/pennant")
    for name in ("strategy.py", "service.py"):
        Path(name).write_text("raise SystemExit('the wrong module')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    return lambda script: subprocess.check_output(
        [sys.executable, "-c", script], env=environment, stderr=subprocess.STDOUT, text=True
    )


def test_an_edit_to_the_installed_code_changes_the_keys_of_forecasts_and_trials(installed):
    script = (
        "from pennant.service.tuning import study;"
        "from pennant.service.forecasts import fingerprint;"
        "print(fingerprint.STRATEGY_CODE, study._CODE)"
    )
    before = installed(f"from pennant import *; {script}").split()
    with Path("site/pennant/strategy/forecasting/features.py").open("a") as file:
        file.write("\n# Edited.\n")
    assert len({*before, *installed(script).split()}) == 4


def test_code_that_has_moved_is_an_error_and_not_an_empty_key():
    with pytest.raises(FileNotFoundError):
        code_version("strategy", "service/gone")


def test_the_services_own_info_lines_reach_the_log_and_no_librarys_do(installed):
    said = installed(
        "import logging; from pennant.service.cli.serve import start_logging;"
        "from pennant.service.feeds import download; start_logging('simulated');"
        "download.log.info('ours'); logging.getLogger('httpx').info('theirs')"
    )
    assert "ours" in said and "theirs" not in said
