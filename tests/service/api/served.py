"""A real server on a free loopback port, over a publisher that the test controls."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import httpx
import psutil

from pennant.service.api.server import Server
from pennant.service.config.keys import merged
from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from pennant.service.schemas import (
    Chart,
    Event,
    Health,
    LatestForecasts,
    Performance,
    Portfolio,
    Signals,
)
from pennant.service.store import SIMULATED, Store
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import parse_range
from tests.service.api import examples
from tests.service.workers.running import workers_named
from tests.virtual_time import wait_for

STORED = "2025-05-01", "2025-05-05"
RANGE = {"start": "2025-05-03", "end": "2025-05-05"}
CHEAP = {
    "default_strategy": "threshold",
    "model.recipe": "volatility",
    "rule.up_multiple": 0.3,
    "guard.enabled": False,
    "compute.workers": 1,
    "server.port": 0,
    "feed.rest_url": "http://127.0.0.1:9",
    "feed.archive_url": "http://127.0.0.1:9",
    "feed.stream_url": "ws://127.0.0.1:9",
}
# Minutes of fitting, so it is still running whenever the test looks.
_SLOW = {"model.recipe": "paper", "model.trees": 1000, "model.min_leaf": 1, "model.window": "1d"}
SLOW_JOB = RANGE | {"overrides": _SLOW}


class FakePublisher:
    def __init__(self):
        self.state = dict(examples.SIGNALS)
        self.journal = []
        self.cause = None
        self.default_since = 0

    def publish(self, action, strategy="threshold"):
        fields = examples.HISTORY["events"][0] | {
            "id": len(self._of(strategy)) + 1,
            "action": action,
        }
        self.journal.append(Event(**fields | {"strategy": strategy}))

    def _of(self, strategy):
        return [event for event in self.journal if event.strategy == strategy]

    def names(self):
        return ["threshold", "dip", "portfolio"]

    def portfolio(self):
        return Portfolio(**examples.PORTFOLIO)

    def forecasts(self):
        return LatestForecasts(**examples.FORECASTS)

    def signals(self, strategy="threshold"):
        return Signals(
            **self.state | {"last_event_id": len(self._of(strategy)), "strategy": strategy}
        )

    def events(self, after, limit, strategy="threshold"):
        return self._of(strategy)[after : after + limit]

    async def wait_for_event(self, after, strategy="threshold"):
        while len(self._of(strategy)) <= after:
            await asyncio.sleep(0.01)

    def health(self):
        status = "stale" if self.cause else "ok"
        return Health(healthy=not self.cause, status=status, market="simulated", cause=self.cause)

    def chart(self, symbol, bars, strategy="threshold"):
        followed = symbol in self.state["forecasts"]
        return Chart(**examples.CHART | {"symbol": symbol}) if followed else None

    def performance(self, strategy="threshold"):
        return Performance(**examples.PERFORMANCE | {"strategy": strategy})

    def metrics(self):
        return b"pennant_feed_lag_seconds 0.2\n"


@dataclass
class Served:
    server: Server
    publisher: FakePublisher
    config: Config
    client: httpx.Client
    thread: threading.Thread


def simulated_store(root):
    Store(root).add_ticks(simulate(*parse_range(*STORED), coins=2, edge=1, seed=3), SIMULATED)
    return root


@contextmanager
def serving(store_root, settings=None):
    with NamedTemporaryFile("w") as file:
        json.dump(merged(merged({}, CHEAP), settings or {}), file)
        file.flush()
        config = ConfigSource(Path(file.name)).load()
    with answering(FakePublisher(), config, store_root) as served:
        yield served


@contextmanager
def answering(publisher, config, store_root):
    server = Server(config.server)
    work = server.serve(publisher, lambda: config, store_root)
    thread = threading.Thread(target=asyncio.run, args=[work], daemon=True)
    thread.start()
    try:
        with httpx.Client(base_url=server.url, timeout=240, trust_env=False) as client:
            yield Served(server, publisher, config, client, thread)
    finally:
        server.stop()
        thread.join(60)
        assert not thread.is_alive()


def job_processes(service=None):
    """Each job's process, followed by those that it started."""
    found = []
    for child in workers_named("backtest", service):
        with suppress(psutil.NoSuchProcess):
            found += [child, *child.children(recursive=True)]
    return found


def busy_job(service=None, workers=0):
    wait_for(lambda: len(job_processes(service)) > workers)
    return job_processes(service)


def alive(processes):
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
