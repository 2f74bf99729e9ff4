"""A rule: buy a coin when its RSI is low, and sell it when its RSI is high."""

import pennant


class Rsi(pennant.Rule):
    period: int = 14
    buy_below: float = 30
    sell_above: float = 60

    def lookback(self, settings):
        return 10 * self.period

    def indicators(self, bars, settings):
        change = bars.close.diff()
        gain = change.clip(lower=0).ewm(alpha=1 / self.period, min_periods=self.period).mean()
        move = change.abs().ewm(alpha=1 / self.period, min_periods=self.period).mean()
        return {"rsi": 100 * gain / move}

    def decide(self, view):
        held, share = view.weights, 1 / len(view.symbols)
        return {
            symbol: share
            for symbol, rsi in zip(view.symbols, view["rsi"], strict=True)
            if (not rsi > self.sell_above if symbol in held else rsi < self.buy_below)
        }
