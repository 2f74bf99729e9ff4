"""The settings that the built-in rules search, as a trader would name and write them."""

import re
from dataclasses import dataclass
from typing import Self

from pennant.service.config.ranges import Value, as_text, split_key
from pennant.strategy.wording import figure

# An option goes by its strategy's name too: a user's rule may mean anything by the same word.
_FRACTIONS = {
    "rule.stop_profit": "take-profit",
    "rule.stop_loss": "stop-loss",
    "sizing.band": "no-trade band",
    "portfolio.max_weight": "largest share",
    "trend min_score": "least trend score",
    "trend volatility": "volatility target",
    "trend correlation": "correlation believed",
    "dip min_depth": "shallowest bid",
    "dip max_depth": "deepest bid",
}
_OTHERS = {
    "rule.up_multiple": "rise multiple",
    "rule.drop_multiple": "fall multiple",
    "rule.apex": "longest hold",
    "portfolio.up_weight": "weight on rise",
    "portfolio.drop_weight": "weight on fall",
    "trend risk_bars": "bars for risk",
    "dip drop_multiple": "fall multiple",
    "dip sigma_multiple": "volatility multiple",
}
_NUMBER = re.compile(r"\d+(\.\d+)?(e-?\d+)?")


@dataclass(frozen=True)
class SettingWords:
    key: str
    label: str | None
    """None if it has no name but its key."""
    is_fraction: bool

    @classmethod
    def of(cls, key: str, strategy: str) -> Self:
        owner, setting = split_key(key)
        name = setting.replace("rule.options.", f"{owner or strategy} ")
        return cls(key, _FRACTIONS.get(name) or _OTHERS.get(name), name in _FRACTIONS)

    @property
    def title(self) -> str:
        return f"{self.label.capitalize()} ({self.key})" if self.label else self.key

    def write(self, values: Value) -> str:
        """A value, or a range of them."""
        if not self.is_fraction:
            return as_text(values)
        return _NUMBER.sub(lambda found: figure(float(found[0]), "fraction", 4), as_text(values))
