"""The process of one backtest job.

It reads an order from standard input, reports on standard output in lines of JSON, and writes the
result to the file descriptor named by its argument.
"""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable


def main() -> None:
    os.nice(10)  # Any nicer, and a job would hardly move on a busy machine.
    # Workers and libraries inherit standard output, so reports get a descriptor of their own.
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    order = sys.stdin.buffer.readline()
    threading.Thread(target=_end_with_the_service, daemon=True).start()
    _run(order, int(sys.argv[1]), lambda report: print(json.dumps(report), file=reports))


def _run(text: bytes, result_file: int, report: Callable[[dict[str, object]], None]) -> None:
    # Loading these takes a second or two, which must be spent at the low priority too.
    from pennant.service.api.order import Order
    from pennant.service.backtests.run import run_backtest
    from pennant.service.feeds.download import fetch_missing
    from pennant.service.store import Claim, Store, claiming
    from pennant.strategy.errors import PennantError
    from pennant.strategy.parts import Strategy

    def progress(stage: str, done: float) -> None:
        report({"stage": stage, "progress": min(1.0, max(0.0, done))})

    order = Order.model_validate_json(text)
    store, symbols, settings = Store(order.store_root), order.symbols, order.settings
    try:
        with claiming(store.root, Claim("a backtest", symbols, order.end)):
            strategies = [Strategy.of(settings)]
            fetch_missing(order.feed, store, strategies, symbols, order.start, order.end, progress)
            result = run_backtest(
                store, symbols, settings, order.compute, order.start, order.end, progress
            )
        with os.fdopen(result_file, "wb") as file:
            file.write(result.model_dump_json().encode())
    except PennantError as error:
        report({"error": str(error)[:2000], "refused": True})
    except OSError as error:
        report({"error": f"{error}; check the disk's free space and try again", "refused": False})


def _end_with_the_service() -> None:
    """The service holds the other end of standard input, which closes however it dies."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
