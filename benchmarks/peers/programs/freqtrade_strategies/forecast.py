"""FreqAI's side of `refits.py`. Its 20 features are fewer than Pennant's, and of the same kinds."""

from typing import ClassVar

from freqtrade.strategy import IStrategy


class Forecast(IStrategy):
    timeframe = "1m"
    startup_candle_count = 241
    minimal_roi: ClassVar = {"0": 0.02, "60": -1}
    stoploss = -0.01

    def feature_engineering_expand_all(self, dataframe, period, metadata, **kwargs):
        close, high, low, volume = (dataframe[name] for name in ("close", "high", "low", "volume"))
        dataframe["%-return"] = close.pct_change(period)
        dataframe["%-volatility"] = close.pct_change().rolling(period).std()
        dataframe["%-range"] = (high / low - 1).rolling(period).mean()
        dataframe["%-below_high"] = high.rolling(period).max() / close
        dataframe["%-above_low"] = close / low.rolling(period).min()
        dataframe["%-volume"] = volume / volume.rolling(period).mean()
        return dataframe

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe["%-hour_of_day"] = dataframe["date"].dt.hour
        dataframe["%-day_of_week"] = dataframe["date"].dt.dayofweek
        return dataframe

    def set_freqai_targets(self, dataframe, metadata, **kwargs):
        bars = self.freqai_info["feature_parameters"]["label_period_candles"]
        close = dataframe["close"]
        dataframe["&-max_up"] = dataframe["high"].rolling(bars).max().shift(-bars) / close - 1
        dataframe["&-max_drop"] = 1 - dataframe["low"].rolling(bars).min().shift(-bars) / close
        return dataframe

    def populate_indicators(self, dataframe, metadata):
        return self.freqai.start(dataframe, metadata, self)

    def populate_entry_trend(self, dataframe, metadata):
        passes = (dataframe["&-max_up"] > self.config["threshold"]) & (
            dataframe["&-max_drop"] < 0.01
        )
        dataframe.loc[passes & (dataframe["do_predict"] == 1), "enter_long"] = 1
        return dataframe

    def populate_exit_trend(self, dataframe, metadata):
        return dataframe
