"""The two lines that close in on a position."""

from dataclasses import dataclass

from pennant.strategy.settings import RuleSettings


@dataclass(frozen=True)
class Triangle:
    profit_line: float
    loss_line: float
    """Negative."""
    apex: int
    apex_return: float

    @classmethod
    def of(cls, rule: RuleSettings) -> "Triangle":
        return cls(rule.profit_line, rule.loss_line, rule.apex, rule.apex_return)

    def lines(self, age: int) -> tuple[float, float]:
        """The stop-profit and stop-loss returns, `age` after entry."""
        left = max(0.0, 1 - age / self.apex)
        return (
            self.apex_return + (self.profit_line - self.apex_return) * left,
            self.apex_return + (self.loss_line - self.apex_return) * left,
        )
