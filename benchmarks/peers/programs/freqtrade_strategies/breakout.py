"""freqtrade's side of `hours.py`."""

from freqtrade.strategy import IStrategy


class Breakout(IStrategy):
    timeframe = "1h"
    startup_candle_count = 49
    stoploss = -0.99

    def populate_indicators(self, dataframe, metadata):
        dataframe["highest"] = dataframe["close"].rolling(48).max().shift()
        dataframe["lowest"] = dataframe["close"].rolling(24).min().shift()
        return dataframe

    def populate_entry_trend(self, dataframe, metadata):
        dataframe.loc[dataframe["close"] > dataframe["highest"], "enter_long"] = 1
        return dataframe

    def populate_exit_trend(self, dataframe, metadata):
        dataframe.loc[dataframe["close"] < dataframe["lowest"], "exit_long"] = 1
        return dataframe
