"""nautilus_trader's side of `ticks.py`. The lines move, so no resting order can stand for them."""

import sys

import numpy as np
import pyarrow.parquet as pq
from nautilus_trader.backtest.engine import BacktestEngine, BacktestEngineConfig
from nautilus_trader.config import LoggingConfig
from nautilus_trader.model.currencies import USDT
from nautilus_trader.model.data import TradeTick
from nautilus_trader.model.enums import AccountType, AggressorSide, OmsType, OrderSide
from nautilus_trader.model.objects import Money
from nautilus_trader.test_kit.providers import TestInstrumentProvider
from nautilus_trader.trading.strategy import Strategy

MINUTE, HOUR = 60 * 10**9, 3600 * 10**9
COIN = TestInstrumentProvider.btcusdt_binance()


class Triangle(Strategy):
    def __init__(self):
        super().__init__()
        self.entry, self.next_buy, self.trades = None, 0, 0

    def on_start(self):
        self.subscribe_trade_ticks(COIN.id)

    def on_trade_tick(self, tick):
        if self.entry:
            time, price = self.entry
            left, gain = 1 - (tick.ts_event - time) / HOUR, tick.price.as_double() / price - 1
            if not -0.01 * left < gain < 0.02 * left:
                self.entry, self.next_buy = None, (tick.ts_event // MINUTE + 1) * MINUTE
                self.close_all_positions(COIN.id)
        elif tick.ts_event >= self.next_buy:
            self.next_buy = tick.ts_event + MINUTE
            self.submit_order(self.order_factory.market(COIN.id, OrderSide.BUY, COIN.make_qty(0.1)))

    def on_position_opened(self, event):
        self.entry = event.ts_event, event.avg_px_open

    def on_position_closed(self, event):
        self.trades += 1


engine = BacktestEngine(BacktestEngineConfig(logging=LoggingConfig(bypass_logging=True)))
engine.add_venue(COIN.id.venue, OmsType.NETTING, AccountType.CASH, [Money(100_000, USDT)])
engine.add_instrument(COIN)
engine.add_strategy(strategy := Triangle())
for batch in pq.ParquetFile(sys.argv[1]).iter_batches(100_000):
    time, price, size, side = (np.array(column) for column in batch.columns)
    time = time.astype(np.uint64)
    sides = np.where(side > 0, AggressorSide.BUYER, AggressorSide.SELLER).astype(np.uint8)
    ids = list(map(str, range(engine.iteration, engine.iteration + len(time))))
    precisions = COIN.price_precision, COIN.size_precision
    ticks = TradeTick.from_raw_arrays_to_list(
        COIN.id, *precisions, price, size, sides, ids, time, time
    )
    engine.add_data(ticks)
    engine.run(streaming=True)
    engine.clear_data()
engine.end()
print(strategy.trades)
