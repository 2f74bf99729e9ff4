"""The answers that the README quotes are those that its commands give on real data."""

import re
import shlex
import subprocess
from pathlib import Path

from pennant.service.cli import main
from tests.docs.pages import blocks
from tests.service.live.harness import Command

REPLAY = "--replay", "2024-12-05/2024-12-06", "--speed", "0.01"


def squeezed(text):
    return "".join(text.split())


def test_the_three_uses_give_the_answers_shown(real_data, capsys):
    (uses,) = (block.code for block in blocks("README.md") if block.language == "console")
    shown = re.findall(r"^\$ (.*)\n((?:[^$].*\n)+)", uses, re.M)
    assert len(shown) == 3
    assert main(["import", str(real_data / "hours-recent")]) == 0
    with Command(Path("log"), "serve", *REPLAY) as service:
        service.wait(lambda signals: signals["status"] == "ok")
        for command, answer in shown:
            program, *words = shlex.split(command.replace("localhost:8000", service.url))
            if program == "curl":
                said = subprocess.check_output(
                    [program, "-sS", "--noproxy", "*", *words], text=True
                )
            else:
                assert main(words) == 0
                said = capsys.readouterr().out
            for part in answer.split("…"):
                assert squeezed(part) in squeezed(said)
    assert Path("tuned.yaml").exists()
