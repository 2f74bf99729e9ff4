"""No code below the API and the command line knows a strategy by its name or its class."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CLASSES = {"Threshold", "Crossover", "Trend", "Dip", "Triangle"}
NAMES = {"threshold", "trend", "dip"}
ABOVE = ("service/api/", "service/cli/", "service/migrations/")
DEFINING = ("strategy/rules/", "strategy/exits.py")
PRESETS = (
    "strategy/settings.py",
    "strategy/rules/__init__.py",
    "service/config/loading.py",
    "service/config/shipped.py",
    "service/records.py",
)
"""They hold the shipped strategies and their published figures, or apply `--preset`."""


def mentions(path, source):
    for node in ast.walk(ast.parse(source)):
        word = getattr(node, "id", None) or getattr(node, "attr", None)
        word = node.name if isinstance(node, ast.alias) else word
        is_name = word == "THRESHOLD" or (isinstance(node, ast.Constant) and node.value in NAMES)
        tests_class = isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance"
        if (
            (is_name and not path.startswith(PRESETS))
            or (word in CLASSES and not path.startswith(DEFINING))
            or (tests_class and CLASSES & {getattr(one, "id", "") for one in ast.walk(node)})
        ):
            yield f"{path}:{node.lineno}"


def test_none_is_known_by_name_or_class():
    files = [*ROOT.glob("strategy/**/*.py"), *ROOT.glob("service/**/*.py")]
    sources = {file.relative_to(ROOT).as_posix(): file.read_text() for file in files}
    below = {path: source for path, source in sources.items() if not path.startswith(ABOVE)}
    assert len(below) > 100
    assert [found for path, source in below.items() for found in mentions(path, source)] == []


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("service/live/loop.py", "from pennant.strategy.settings import THRESHOLD"),
        ("service/live/loop.py", "fatal = name == 'threshold'"),
        ("strategy/engine.py", "type(rule) is rules.Dip"),
        ("strategy/rules/dip.py", "isinstance(exit, Triangle | None)"),
    ],
)
def test_each_way_of_knowing_one_is_found(path, source):
    assert list(mentions(path, source))
