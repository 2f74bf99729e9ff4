"""The models' inputs, as a trader would name them."""

import re

from pennant.strategy.times import parse_duration
from pennant.strategy.wording import counted, span

_OVER_A_SPAN = {
    "range": "high-low range",
    "return": "return",
    "below_high": "distance below the high",
    "above_low": "distance above the low",
    "volatility": "volatility",
    "downside": "downside volatility",
    "swing": "size of swings",
    "volume": "volume",
    "flow": "buying pressure",
}
_SPANNED = re.compile(rf"({'|'.join(_OVER_A_SPAN)})_(\d{{1,4}})(min|h|d)?")
_OTHERS = {"season_daily": "daily pattern", "season_weekly": "weekly pattern"} | _OVER_A_SPAN
_WHOSE = {"market": "the market's", "lead": "the leading coin's"}


def feature_words(key: str) -> str:
    kind, _, rest = key.partition("_")
    if kind == "side" and rest:
        return f"the external data {rest}"
    if kind in _WHOSE and rest:
        return f"{_WHOSE[kind]} {feature_words(rest)}"
    if found := _SPANNED.fullmatch(key):
        name, size, unit = found.groups()
        over = span(parse_duration(size + unit)) if unit else counted(int(size), "bar")
        return f"{_OVER_A_SPAN[name]} over {over}"
    if found := re.fullmatch(r"(.+)_lag(\d{1,4})", key):
        return f"{feature_words(found[1])}, {counted(int(found[2]), 'bar')} back"
    return _OTHERS.get(key) or key.replace("_", " ")
