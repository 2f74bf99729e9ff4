"""pandas, imported when it is first used.

A backtest works on plain arrays, and importing pandas would be a sixth of a short one. A module
that takes `pd` from here needs `from __future__ import annotations`, or its hints would import it.
"""

from typing import TYPE_CHECKING

__all__ = ["pd"]


class _Pandas:
    def __getattr__(self, name: str) -> object:
        import pandas

        setattr(self, name, found := getattr(pandas, name))
        return found


if TYPE_CHECKING:
    import pandas as pd
else:
    pd = _Pandas()
