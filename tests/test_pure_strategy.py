"""What import-linter cannot see: a clock or a file that is reached through an allowed import."""

import ast
import re
from pathlib import Path

import pytest

SOURCES = sorted((Path(__file__).parents[1] / "strategy").rglob("*.py"))
IMPURE = re.compile(
    r"open|print|input|__import__|(.*\.)?(import_module|now|utcnow|today)"
    r"|(pd|pandas)\.read_\w+|(np|numpy)\.(load\w*|save\w*|fromfile|genfromtxt|memmap)"
    r"|.*\.(to_(csv|excel|feather|parquet|pickle|sql)|tofile|save_model)"
)


def impure_calls(source):
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return [name for call in calls if IMPURE.fullmatch(name := ast.unparse(call.func))]


def test_the_strategy_calls_no_clock_and_opens_no_file():
    assert SOURCES
    for path in SOURCES:
        assert not impure_calls(path.read_text(encoding="utf-8")), path


@pytest.mark.parametrize(
    "call", ["open(p)", "datetime.now(UTC)", "pd.read_csv(p)", "np.load(p)", "frame.to_parquet(p)"]
)
def test_such_a_call_would_be_seen(call):
    assert impure_calls(call)
