"""The systemd unit, the Makefile, and what the Dockerfile copies."""

import os
import re
import shutil
import subprocess
import time
import tomllib
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def program(name, script):
    Path(name).write_text(f"#!/bin/sh\n{script}")
    Path(name).chmod(0o755)


@pytest.mark.parametrize(
    ("result", "uptime", "pause"),
    [("exit-code", 3, "120"), ("exit-code", 600, ""), ("signal", 3, ""), ("success", 3, "")],
)
def test_the_unit_pauses_only_after_a_start_that_gave_up(tmp_path, result, uptime, pause):
    unit = (CHECKOUT / "deploy" / "pennant.service").read_text()
    script = re.search(r"ExecStopPost=/bin/sh -c '(.*)'", unit)[1]
    script = script.replace("$$", "$").replace("/run/pennant", ".")
    program("sleep", "echo $1")
    Path("started").touch()
    os.utime("started", (time.time() - uptime,) * 2)
    environment = {"SERVICE_RESULT": result, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert (
        subprocess.check_output(["sh", "-c", script], env=environment, text=True).strip() == pause
    )


@pytest.mark.parametrize("installed", ["xgboost", "xgboost-cpu"])
def test_make_pins_pins_xgboost_under_both_of_its_names(installed):
    program("pip", f"echo numpy==2.0; echo {installed}==3.2.1")
    make = ["make", "-f", CHECKOUT / "Makefile", "-o", ".venv/installed-challengers", "BIN=."]
    subprocess.run([*make, "pins"], check=True)
    pins = Path("constraints.txt").read_text().split()
    assert pins == ["numpy==2.0", "xgboost==3.2.1", "xgboost-cpu==3.2.1"]


def test_the_image_is_given_every_file_of_the_package():
    allowed = re.findall(r"^!(.+)", (CHECKOUT / ".dockerignore").read_text(), re.M)
    for line in re.findall(r"^COPY (.+)", (CHECKOUT / "deploy" / "Dockerfile").read_text(), re.M):
        *sources, target = line.split()
        Path(f".{target}").mkdir(parents=True, exist_ok=True)
        for name in sources:
            assert name in allowed
            if (CHECKOUT / name).is_dir():
                shutil.copytree(CHECKOUT / name, f".{target}", symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy(CHECKOUT / name, f".{target}")
    project = tomllib.loads(Path("src/pyproject.toml").read_text())
    (package,) = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    for name in ("__init__.py", "strategy/engine.py", "service/page/index.html"):
        assert Path("src", package, name).is_file()


def test_the_followers_unit_shares_neither_its_user_nor_its_secrets_with_the_service():
    service, follower = (
        dict(re.findall(r"^(\w+)=-?(.*)", (CHECKOUT / "deploy" / name).read_text(), re.M))
        for name in ("pennant.service", "pennant-follow.service")
    )
    assert all(service[key] != follower[key] for key in ("User", "EnvironmentFile"))
    assert " follow " in follower["ExecStart"] and follower["Restart"] == "always"
