"""What a file's name says about its market and its candles."""

import re

from pennant.strategy.times import DAY, parse_duration

_QUOTES = "USDT|USDC|FDUSD|BUSD|TUSD|USD|EUR|GBP|JPY|KRW|TRY|BRL|AUD|CAD|CHF|DAI|BTC|XBT|ETH|BNB"
_NOT_COINS = """BINANCE BITSTAMP COINBASE KRAKEN BYBIT OKX BITFINEX GEMINI KUCOIN TRADES TRADE TICKS
    TICK CANDLES KLINES OHLC OHLCV PRICE PRICES SPOT FUTURES FUNDING DAILY HOURLY HISTORY
    EXPORT SAMPLE TEST MY NEW OLD ALL IN""".split()  # noqa: SIM905
_PAIR = re.compile(
    rf"(?<![A-Z0-9])(?P<base>\d*[A-Z][A-Z0-9]{{0,14}}?)(?P<gap>[-_]?)(?P<quote>{_QUOTES})"
    r"(?!(?<=BTC|XBT|ETH|BNB)[-_](?:USD|EUR))"  # In HUOBI_BTC_USDT, the pair starts at BTC.
    r"(?P<contract>[-_](?:PERP|SWAP)|_\d{6}(?=-))?(?![A-Z]|\d(?!\d{3}))",
    re.IGNORECASE,
)


def symbol_in(names: list[str]) -> str | None:
    """The one pair in the first name that has any, as in `Binance_BTCUSDT_d.csv`."""
    for name in names:
        # Blanked first, or `Binance_BTC_USDT` would be read from its start.
        text = re.sub(
            rf"(?i)(?<![A-Z])({'|'.join(_NOT_COINS)})(?=[-_]|(?:{_QUOTES})(?![A-Z]))", " ", name
        )
        pairs = {
            re.sub("[-_]", "", pair[0].upper())
            for pair in _PAIR.finditer(text)
            # In lower case, `some_btc` or `entry` is more likely words than a pair.
            if pair[0].isupper()
            or re.fullmatch("usd[tc]?|eur", pair["quote"].lower())
            or (not pair["gap"] and pair["quote"].lower() in ("btc", "eth"))
        }
        if pairs:
            return pairs.pop() if len(pairs) == 1 else None
    return None


def candle_length_in(names: list[str]) -> int | None:
    """As in `BTCUSDT-1m-2026-02.csv`."""
    for name in names:
        if found := re.search(r"(?<![a-zA-Z0-9])([1-9]\d?)-?(s|min|m|h|d)(?![a-zA-Z0-9])", name):
            length = parse_duration(found[1] + found[2])
            return None if DAY % length else length
    return None
