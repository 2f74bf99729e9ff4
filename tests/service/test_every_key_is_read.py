"""Each key of the generated config.yaml reaches something that reads it.

The readers are found by watching real runs, and not from the declarations that wrote the file.
Whether a strategy's setting then changes a forecast or a trade is in `strategy/test_settings.py`.
"""

import json
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import yaml

import pennant
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.service.store import Store
from pennant.service.workers.worker import Worker
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.models import forecaster_of
from pennant.strategy.parts import Strategy
from pennant.strategy.settings import GuardSettings, PortfolioSettings
from pennant.strategy.settings_model import SettingsModel, flattened, nested
from pennant.strategy.times import MINUTE, format_duration, parse_duration
from tests.doors.market import CHECKOUT, QUICK, SPAN, candles, configure
from tests.service.alerts.chat import chat_services
from tests.service.api.served import answering
from tests.service.live.harness import wait_for
from tests.service.live.receiver import SECRET, receiving
from tests.service.live.test_live import buy, exchange_with, live
from tests.strategy.slow import day, run, wicked

GENERATED = flattened(yaml.safe_load((CHECKOUT / "config.yaml").read_text()))
GENERATED["strategies.trend.capital"] /= 4  # To leave room for threshold's, or for neutral's third.
# These check, copy or list settings, and do nothing with them.
NO_READERS = ("/pydantic/", "/config/loading.py", "/config/unread.py", "/strategy/reading.py")
NO_READERS += ("/config/keys.py", "/config/template.py", "/migrations/", "settings_of", "check_run")
IN_A_PROCESS = Worker.run
OTHER_VALUES = {
    "default_strategy": "dip",
    "symbols": ["BTCUSDT"],
    "exclude": ["BNB"],
    "plugins": {"mine": "json:loads"},
    "exchange": "kraken",
    "market": "perpetual",
    "api": "ordinary",
    "trading": "paused",
    "quote": "USD",
    "host": "localhost",
    "scheduler": "tcp://127.0.0.1:9",
    "ranges": {"sizing.band": [0.1, 0.2]},
    "webhooks": ["http://127.0.0.1:9"],
    "urls": ["json://127.0.0.1:9"],
    "webhook_strategies": ["dip"],
    "keep_ticks": "9d",
    "entry": "crossover",
    "kind": "next_close",
    "recipe": "swing paper",
    "lead": "ETHUSDT",
    "side_series": ["funding"],
    "gates": ["mine"],
    "constraints": ["mine"],
    "caps": {"BTC": 0.2},
    "features": ["mine"],
    "top": 3,
    "max_drawdown": 0.5,
    "lookbacks": [7],
}


def others(key, value):
    """Values that it might have instead."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, value / 2, 0.001] if isinstance(value, int) else [value / 2 or 0.001]
    if key.endswith("_url"):
        return [f"{value.partition(':')[0]}://127.0.0.1:9"]
    if key.endswith("markets"):
        return [["replay"]]
    if (other := OTHER_VALUES.get(key.rpartition(".")[2])) is not None:
        return other.split() if isinstance(other, str) else [other]
    length = parse_duration(value)
    return [format_duration(one) for one in (2 * length, length // 2, 10**9)]


def holders(config, name):
    """The objects that hold one strategy's settings or, with no name, the service's."""
    if not name:
        return [config, *(one for _, one in config), *config.strategies.values()]
    settings = config.settings_of(name)
    found = [settings, *(one for _, one in settings), forecaster_of(settings)]
    with suppress(PennantError):  # Another rule does not take this one's options.
        strategy = Strategy.of(settings, name)
        found += [strategy.rule, strategy.exit]
    return found


def changed_fields(key, before, after, name):
    """The class and the name of each field that this key has changed."""
    return {
        (type(old), field)
        for old, new in zip(holders(before, name), holders(after, name), strict=False)
        if isinstance(old, SettingsModel)
        for field, value in old
        if field in key.split(".")[-2:] and field not in ("options", "strategies")
        if not isinstance(value, SettingsModel) and getattr(new, field, value) != value
    }


def loaded(values):
    with pytest.MonkeyPatch.context() as patch:  # Parsing each would be most of the work.
        patch.setattr("pennant.service.config.loading.read_yaml", lambda _: nested(values))
        return ConfigSource(Path("changed.yaml")).load()


def with_another_value(key):
    for value in others(key, GENERATED[key]):
        with suppress(PennantError):
            if value != GENERATED[key]:
                return loaded(GENERATED | {key: value})
    raise AssertionError(f"{key} takes no other value")


@contextmanager
def watching(monkeypatch):
    """Gives the class and the name of each field that is read."""
    read, plain = set(), object.__getattribute__

    def watched(self, name):
        if (type(self), name) not in read and name in plain(self, "__dict__"):
            frame, places = sys._getframe(1), ""
            while frame and not any(one in places for one in NO_READERS):
                places, frame = frame.f_code.co_filename + frame.f_code.co_name, frame.f_back
            if not frame:
                read.add((type(self), name))
        return plain(self, name)

    with monkeypatch.context() as patch:
        patch.setattr(SettingsModel, "__getattribute__", watched)
        yield read


def backtest(name):
    """The strategy with its own parts, on windows that suit a short simulated market."""
    if name != "threshold":
        random = np.random.default_rng(1)
        frames = {f"{coin}USDT": wicked(50, random) for coin in "ABCD"}
        for coin in "ABC":  # They stop trading, and are written off.
            frames[f"{coin}USDT"] = frames[f"{coin}USDT"][: (38 + ord(coin) % 3) * 24]
        return run(frames, [name], day(35), day(50))
    frames = {f"{symbol[-1]}USDT": rows for symbol, rows in candles().items()}
    frames["BTCUSDT"] = frames["AUSDT"]
    times = nanoseconds(frames["AUSDT"]["time"])
    funding = SideSeries("funding", None, times, np.random.default_rng(0).random(len(times)))
    own = QUICK | {"guard.enabled": True, "rule.up_multiple": 0}
    data = pennant.from_frames(frames, side_series=[funding])
    return pennant.backtest(data, *SPAN, strategy=name, settings=own)


def serve_and_search(monkeypatch):
    """A live service with its API, a webhook and alerts; and then a search."""
    monkeypatch.setenv("PENNANT_WEBHOOK_SECRET", SECRET)
    store = Store(Path("live"))
    with chat_services(monkeypatch) as chat, receiving() as hook, exchange_with() as exchange:
        more = f"signals.webhooks=http://127.0.0.1:{hook.server_port}", "server.port=0"
        more += f"alerts.urls={chat.urls['ntfy']}", "store.keep_ticks=9d"
        with live(store, exchange, *more, "default_strategy=threshold") as service:
            buy(exchange, service)
            wait_for(lambda: hook.taken)
            with answering(service.snapshots, service.service.config, Path("pennant-data")) as api:
                order = {"start": SPAN[0], "end": SPAN[1], "symbols": "SIM.A"}
                with monkeypatch.context() as patch:  # Only a process's work is limited.
                    patch.setattr(Worker, "run", IN_A_PROCESS)
                    patch.setattr("pennant.service.api.limits._LOOK_SECONDS", 0.01)
                    reply = api.client.post("/backtest", json=order)
                assert reply.status_code == 200, reply.text
                with api.client.stream("GET", "/signals/stream") as stream:
                    next(stream.iter_lines())
    configure(tune={"trials": 2, "intervals": 2, "min_trades": 1})
    assert main(["tune", "--start=2025-01-03", "--end=2025-01-05"]) == 0


@pytest.mark.usefixtures("workers_on_threads")
def test_each_key_changes_a_field_that_a_run_reads(monkeypatch):
    Store(Path("pennant-data")).add_candles(candles(), 5 * MINUTE, "simulated")
    usual, read = loaded(GENERATED), {}
    for name in [*usual.strategies, ""]:
        with watching(monkeypatch) as read[name]:
            backtest(name) if name else serve_and_search(monkeypatch)

    def is_read(key):
        changed, section = with_another_value(key), key.split(".")[0]
        if key == "plugins":  # It is the loading itself that reads this.
            return changed.settings_of("dip").code["mine"].load() is json.loads
        owners = [*usual.strategies] if section in ("account", "costs", "universe") else [""]
        if section == "strategies" and key.split(".")[2] not in ("capital", "enabled"):
            owners = [key.split(".")[1]]
        return any(changed_fields(key, usual, changed, name) & read[name] for name in owners)

    assert ", ".join(key for key in GENERATED if not is_read(key)) == ""
    # The watch can tell: these are settings that no such run reads.
    assert (GuardSettings, "min_t") in read["threshold"] - read["trend"]
    assert (PortfolioSettings, "up_weight") in read["threshold"] - read["dip"]
