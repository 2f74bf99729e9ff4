"""Crypto trading signals that never flatter.

    import pennant

    data = pennant.open_store("pennant-data")
    run = pennant.backtest(data, "2025-05-01", "2025-06-01", settings={"costs.fee": 0.0005})
    run.verdict, run.equity, run.trades, run.fills

The names are listed in `__init__.pyi`. Each is imported when it is first used, so that the command
line starts at once.
"""

import ast
from importlib import import_module
from pathlib import Path

from pennant.registration import register_environment

_HOMES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    for alias in statement.names
}
__all__ = sorted(_HOMES)

register_environment()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'pennant' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
