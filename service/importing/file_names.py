"""What a file's name, its folders and a symbol's spelling say about its market."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pennant.service.store.series import PERPETUAL, SPOT
from pennant.strategy.symbols import (
    EXCHANGES,
    QUOTES,
    SIMULATED_PREFIX,
    normalise_symbol,
    split_symbol,
)
from pennant.strategy.times import DAY, parse_duration

_CONTRACTS = """PERP PERPS PERPETUAL PERPETUALS SWAP SWAPS FUTURE FUTURES CRYPTOFUTURE LINEAR
    INVERSE UM CM USDM COINM FAPI FUT BINANCEUSDM BINANCECOINM UMCBL DMCBL CMCBL DERIVATIVES
    CONTRACT CONTRACTS"""
MARKET_WORDS = {"SPOT": SPOT} | dict.fromkeys(_CONTRACTS.split(), PERPETUAL)
_WORDS = """TRADES TRADE TICKS TICK CANDLES KLINES OHLC OHLCV PRICE PRICES SPOT FUTURES FUNDING
    DAILY HOURLY HISTORY EXPORT SAMPLE TEST MY NEW OLD ALL IN DATA RAW BID ASK MID ADJ MARK INDEX
    CRYPTO""".split()  # noqa: SIM905
_NOT_COINS = EXCHANGES + _WORDS
_QUOTES = "|".join(QUOTES)
_PAIR = re.compile(
    r"(?<![A-Z0-9])(?P<base>(?:^1000+_|\d*)[A-Z][A-Z0-9]{0,14}?"
    r"|[^\W\x00-\x7f]{1,15}(?![-_]?[A-Z]{6}))"
    rf"(?P<gap>[-_]?)(?P<quote>{_QUOTES})"
    rf"(?!(?<=BTC|XBT|ETH|BNB)[-_](?:{_QUOTES}))"  # In HUOBI_BTC_USDT, the pair starts at BTC.
    r"(?P<contract>[-_](?:PERP|SWAP)(?![A-Z])|_\d{6}(?=-)|-[23]\d(?:03|06|09|12)[23]\d(?=-))?"
    r"(?![A-Z]|\d(?!\d{3}))",
    re.IGNORECASE,
)
# As in BINANCE_BTCUSDT and BINANCE_SPOT_BTC_USDT. HTX-USDT is a coin's.
_PREFIX = re.compile(
    rf"^(\w+?_(?:SPOT|PERP)(?=_\w+_)|{'|'.join(EXCHANGES)})[-_/ ](?=.{{6}})(?!USD[TC]?\W)"
)
# As in BTCUSDT.P, BTC_USDT_USDT, BTC_USD_BTC and Kraken's PF_XBTUSD.
_CONTRACT_NAME = rf"({_QUOTES})\.P\b|((USD[TC])_\3|\b(\w+)_USD_\4)(?![A-Z])|\bP[FI]_[A-Z]+USD"
_PARTS = re.compile(r"[:@]|(?<=\w{3})\.(?=\w)|(?<=\w{3})-(?=SPOT$|FUTURE$)")
_NOISE = re.compile(rf"(?i)(?<![A-Z])({'|'.join(_NOT_COINS)})(?=[-_]|(?:{_QUOTES})(?![A-Z]))")


class Spelling(NamedTuple):
    symbol: str
    extras: str = ""
    """The exchange and the contract, where it names them."""
    market: str | None = None


def read_symbol(text: str) -> Spelling:
    """Read any spelling, like `BINANCE:BTCUSDT.P`, `BTC/USDT:USDT` or `BINANCE_SPOT_BTC_USDT`."""
    text = _PREFIX.sub(r"\1:", text.strip().upper())
    parts = [text] if text.startswith(SIMULATED_PREFIX) else _PARTS.split(text)
    if len(parts) == 2 and parts[1] in QUOTES and is_ticker(parts[0]) and len(parts[0]) <= 6:
        parts = parts if is_pair(parts[0]) else ["".join(parts)]  # DOGE:USD
    coins = [part for part in parts if part not in EXCHANGES] or parts
    pairs = [part for part in coins if is_pair(part) or re.search(r"\w[-/]\w", part)]
    whole = coins[0] if len(coins) == 1 else text.partition(":")[2] or text
    name = pairs[0] if pairs else whole
    extras = [part for part in parts if part != name]
    expiry = re.search(r":[A-Z]+-(\d{6})$", text)  # BTC/USDT:USDT-250328 is not the perpetual.
    symbol = normalise_symbol(name) + (expiry[1] if expiry else "")
    is_settled = any(part.partition("-")[0] in (*QUOTES, "P") for part in extras)
    is_contract = is_settled or re.search(".(PERP|SWAP|PERPETUAL|[UDC]MCBL)$", symbol)
    return Spelling(symbol, " ".join(extras), PERPETUAL if is_contract else market_in(extras))


def is_pair(text: str) -> bool:
    return split_symbol(re.sub(r"[\W_]", "", text.upper()))[1] is not None


def is_ticker(text: str) -> bool:
    """Whether a word could name a coin. In lower case, only a pair is told from other words."""
    is_word = text.upper() in _NOT_COINS or text.upper() in MARKET_WORDS
    is_plain = re.fullmatch(r"[\w/:.-]{1,40}", text) and (text.isupper() or symbol_in([text]))
    return bool(is_plain) and not is_word


def symbol_in(names: list[str]) -> str | None:
    """The one pair in the first name that has any, as in `Binance_BTCUSDT_d.csv`."""
    for name in names:
        # Blanked first, or `Binance_BTC_USDT` would be read from its start.
        text = _NOISE.sub(" ", name)
        pairs = [
            pair
            for pair in _PAIR.finditer(text)
            # In lower case, `some_btc` or `entry` is more likely words than a pair.
            if pair[0].isupper()
            or re.fullmatch(".*usd.?|eur", pair["quote"].lower())
            or (not pair["gap"] and pair["quote"].lower() in ("btc", "eth"))
        ]
        symbols = {re.sub("[-_]", "", pair[0].upper()) for pair in pairs}
        if pairs:
            return symbols.pop() if len(symbols) == 1 and not _may_be_a_quote(pairs[0]) else None
    return None


def _may_be_a_quote(pair: re.Match[str]) -> bool:
    """`XRP_CRVUSD` is XRP in a dollar token, or CRV in dollars at some exchange called XRP."""
    word = "[A-Z]" if pair[0].isupper() else "[a-z]"
    before = re.search(rf"(?<![^\W_])\d*({word}{{2,}})[-_]$", pair.string[: pair.start()])
    base, quote = split_symbol((pair["base"] + pair["quote"]).upper())
    if not before or pair["gap"] or base in QUOTES or quote in ("USDT", "USDC"):
        return False
    is_token = quote in ("USD", "EUR") and len(base) == 3 and len(before[1]) <= 5
    return is_token or len(base) <= 2  # ETH_WBTC


def market_in(names: Iterable[str], symbol: str = "") -> str | None:
    """Spot or perpetuals, by the first name that says. PERP and SWAP are coins too."""
    coin = split_symbol(symbol)[0]
    for name in names:
        text = name.upper().replace(coin, " ", coin in MARKET_WORDS)
        words = re.findall("[A-Z]+", text) + re.findall("FUTURES|PERPETUAL", text)
        kinds = {MARKET_WORDS[word] for word in words if word in MARKET_WORDS}
        if re.search(_CONTRACT_NAME, name.upper()):
            kinds.add(PERPETUAL)
        if len(kinds) == 1:
            return kinds.pop()
    return None


def candle_length_in(names: list[str]) -> int | None:
    """The length that a name gives, as in `BTCUSDT-1m-2026-02.csv` or LEAN's `minute_trade`."""
    for name in names:
        text = re.sub("_(second|minute)_(?=trade|quote)", lambda unit: f"_1{unit[1][0]}_", name)
        if found := re.search(r"(?<![a-zA-Z0-9])([1-9]\d?)-?(s|min|m|h|d)(?![a-zA-Z0-9])", text):
            length = parse_duration(found[1] + found[2])
            return None if DAY % length else length
    return None
