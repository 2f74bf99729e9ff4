import numpy as np
import pandas as pd

from pennant.strategy.forecasting.paper import MACD_LOOKBACK, SAR_LOOKBACK, macd, parabolic_sar

random = np.random.default_rng(0)
CLOSE = 100 + np.cumsum(random.normal(0, 0.1, 1500))
HIGH, LOW = CLOSE + random.uniform(0, 0.1, 1500), CLOSE - random.uniform(0, 0.1, 1500)


def test_macd_equals_exponential_averages_run_from_the_first_bar():
    def average(values, span):
        return pd.Series(values).ewm(span=span, adjust=False).mean()

    line = average(CLOSE, 12) - average(CLOSE, 26)
    expected = np.array([line, average(line, 9)])[:, MACD_LOOKBACK:]
    np.testing.assert_allclose(macd(CLOSE), expected, atol=1e-7, rtol=0)


def test_sar_equals_wilders_recursion_run_from_the_first_bar():
    long, stop, extreme, speed, expected = True, LOW[0], HIGH[0], 0.02, [LOW[0]]
    for i in range(1, len(CLOSE)):
        stop += speed * (extreme - stop)
        if long:
            stop = min(stop, *LOW[max(i - 2, 0) : i])
            if LOW[i] < stop:
                long, stop, extreme, speed = False, max(extreme, HIGH[i]), LOW[i], 0.02
            elif HIGH[i] > extreme:
                extreme, speed = HIGH[i], min(speed + 0.02, 0.2)
        else:
            stop = max(stop, *HIGH[max(i - 2, 0) : i])
            if HIGH[i] > stop:
                long, stop, extreme, speed = True, min(extreme, LOW[i]), HIGH[i], 0.02
            elif LOW[i] < extreme:
                extreme, speed = LOW[i], min(speed + 0.02, 0.2)
        expected.append(stop)
    np.testing.assert_allclose(parabolic_sar(HIGH, LOW), expected[SAR_LOOKBACK:], rtol=1e-12)


def test_both_start_afresh_after_an_outage():
    close = np.concatenate([np.full(300, np.nan), CLOSE[:5]])
    line, _ = macd(close)
    assert np.isnan(line[-6]) and line[-5] == 0
    assert np.isfinite(parabolic_sar(close + 0.1, close - 0.1)[-4:]).all()
