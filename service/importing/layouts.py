"""The layouts that exchanges and tools are known to write. A new one is one more row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pennant.service.importing.instants import Clock
from pennant.service.importing.scratch import Columns
from pennant.service.importing.table import Roles
from pennant.service.store.series import PERPETUAL, SPOT

Kind = Literal["ticks", "candles", "side series"]
PRICES = ("open", "high", "low", "close")
MARKET_ROLES = ("symbol", "base_asset", "quote_asset", "exchange", "market_type")
UNMIXED = {"exchange": "exchanges", "market_type": "kinds of market", "interval": "candle lengths"}
"""Roles that must have one value throughout a file."""


@dataclass(frozen=True)
class Known:
    """A file is of this layout if it has all of the `shape`, `titles` and `stamp` given."""

    name: str
    shape: str = ""
    """With no header: each column's role, or a dash. The figures must bear the roles out."""
    titles: str = ""
    stamp: str = ""
    """A pattern for its times. With no `titles`, it marks only candles."""
    roles: str = ""
    """`title=role` for each column to read, where the titles would mislead."""
    market: str | None = None
    local: str = ""
    """Why its times, which name no zone, may not be UTC."""
    gives_makers_side: bool = False


_OHLC = "time open high low close"
_KLINES = f"{_OHLC} volume close_time quote_volume"
_AGGREGATES = "id price size first_id last_id time buyer_maker"
_BITMEX = "timestamp=close_time symbol open high low close volume vwap trades"
_UPBIT = """candle_date_time_utc=time market=symbol opening_price=open high_price=high
    low_price=low trade_price=close candle_acc_trade_volume=volume
    candle_acc_trade_price=quote_volume"""
_STREAM = "T=time p=price q=size m=buyer_maker s=symbol a=id t=id f=first_id l=last_id"
_KLINE_STREAM = """t=time T=close_time s=symbol o=open h=high l=low c=close v=volume n=trades
    q=quote_volume V=buy_volume"""
_HTX = "id=time open high low close amount=volume vol=quote_volume count=trades symbol"
_DOTTED = r"\d{4}\.\d\d\.\d\d( .*)?"
_BROKER = "MetaTrader uses its broker's clock"
_HISTDATA = "NinjaTrader stamps closes (add --column close_time=1), and HistData uses UTC-5"

KNOWN = (
    Known("Binance aggTrades", f"{_AGGREGATES} -", market=SPOT),
    Known("Binance futures aggTrades", _AGGREGATES, market=PERPETUAL),
    Known("Binance trades", "id price size - time buyer_maker -", market=SPOT),
    Known("Binance futures trades", "id price size - time buyer_maker", market=PERPETUAL),
    Known("Binance klines", f"{_KLINES} trades buy_volume - -"),
    Known("Binance klines", f"{_KLINES} trades buy_volume -"),
    Known("MEXC klines", _KLINES),
    Known("HistData or NinjaTrader", f"{_OHLC} volume", stamp=r"\d{8} \d{6}", local=_HISTDATA),
    Known("", f"{_OHLC} volume"),
    Known("", f"{_OHLC} volume close_time"),
    Known("", f"date {_OHLC} volume"),
    Known("Bybit candles", f"{_OHLC} volume quote_volume"),
    Known("Kraken candles", f"{_OHLC} volume trades"),
    Known("Kraken candles", f"{_OHLC} vwap volume trades"),
    Known("OKX candles", f"{_OHLC} volume - quote_volume -"),
    Known("Coinbase candles", "time low high open close volume"),
    Known("Bitfinex candles", "time open close high low volume"),
    Known("KuCoin candles", "time open close high low volume quote_volume"),
    Known("Gate candles", "time quote_volume close high low open volume -"),
    Known("freqtrade trades", "time id - side price size -"),
    Known("", "time price size"),
    Known("", "time price size side"),
    Known("", "time side price size"),
    Known("Kraken trades", "time price size side - - id"),
    Known("Kraken trades", "price size time side - - id"),
    Known("Binance trades", titles="p q T m", roles=_STREAM),
    Known("Binance trades", titles="is_buyer_maker is_best_match", market=SPOT),
    Known("Binance futures aggTrades", titles="agg_trade_id transact_time", market=PERPETUAL),
    Known("Binance futures klines", titles="count taker_buy_volume ignore", market=PERPETUAL),
    Known("Bybit or BitMEX contracts", titles="tickDirection grossValue", market=PERPETUAL),
    Known("BitMEX buckets", titles="timestamp open homeNotional", roles=_BITMEX),
    Known("BitMEX buckets", titles="timestamp open lastSize", roles=_BITMEX),
    Known("BitMEX buckets", titles="timestamp symbol open trades vwap turnover", roles=_BITMEX),
    Known("Binance or Hyperliquid candles", titles="t T o h l c v", roles=_KLINE_STREAM),
    Known("HTX candles", titles="id open high low close amount vol count", roles=_HTX),
    Known("Upbit candles", titles="candle_date_time_utc opening_price", roles=_UPBIT),
    Known("Coinbase matches", titles="maker_order_id product_id side", gives_makers_side=True),
    Known("MetaTrader", titles="<DATE> <OPEN>", local=_BROKER),
    Known("MetaTrader", titles="<DATE> <BID>", local=_BROKER),
    Known("MetaTrader", titles="open tick_volume", local=_BROKER),
    Known("MetaTrader", titles="open tickvol", local=_BROKER),
    Known("MetaTrader", titles="time_msc flags", local=_BROKER),
    Known("MetaTrader", stamp=_DOTTED, local=_BROKER),
    Known("MetaTrader", titles="bid ask", stamp=_DOTTED, local=_BROKER),
)


@dataclass(frozen=True)
class Layout:
    """How to read one file, or one coin of a wide table."""

    kind: Kind
    columns: Roles
    known: Known = Known("")
    symbol: str | None = None
    """As a heading or the file's name spells it."""
    clock: Clock | None = None
    """Where the cells do not show how to read the times."""
    convert: Callable[[Columns], Columns] = dict

    @property
    def by_close(self) -> bool:
        """Whether its candles are timed by their closes."""
        return "time" not in self.columns
