"""Follow Pennant's portfolio on an exchange. It is a dry run unless you add --trade.

    python examples/ccxt_follower.py --budget 1000

Read docs/following.md first. To trade, set EXCHANGE_KEY and EXCHANGE_SECRET, and give --ledger.
"""

import argparse
import logging
import os
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import ccxt

import pennant
from pennant.following import Balance, Market, Report

log = logging.getLogger("follower")

# An exchange that cannot find an order by its client id would make each buy look lost, and be
# asked for it again. Check `reports` against any other before you add it here.
TRADES_ON = ("binance",)
STOPS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
ARCHIVED = "-2026"  # Binance's code for an order that ended unfilled over 90 days ago.
PAGE = 1000
PARAMS = {"market": {}, "immediate": {"timeInForce": "IOC"}, "resting": {"postOnly": True}}


def exact(number):
    """A sum of floats can fall short of an order's amount, and it would then never end."""
    return Decimal(str(number))


class RealAccount:
    def __init__(self, exchange, quote):
        self.exchange, self.quote = exchange, quote

    def name(self):
        """It outlasts a key, and the testnet's is another."""
        return f"{self.exchange.id} {self.exchange.fetch_balance()['info']['uid']}"

    def markets(self):
        tickers = self.exchange.fetch_tickers()
        return {
            symbol: Market(
                base=pair["base"],
                price=price,
                amount_step=pair["precision"]["amount"],
                price_step=pair["precision"]["price"],
                min_amount=pair["limits"]["amount"]["min"] or 0,
                min_cost=pair["limits"]["cost"]["min"] or 0,
                max_amount=pair["limits"].get("market", {}).get("max") or None,
            )
            for symbol, pair in self._pairs().items()
            if pair["active"] and (price := tickers.get(pair["symbol"], {}).get("last"))
        }

    def reports(self, pending):
        found = {one["clientOrderId"] or "": one for one in self.exchange.fetch_open_orders()}
        reports = {n: Report(id=n, state="open", exchange_id=one["id"]) for n, one in found.items()}
        for order in pending:
            try:
                reports[order.id] = self._report(order, found.get(order.id))
            except (ccxt.ExchangeError, KeyError) as error:  # One pair must not hold up the rest.
                if isinstance(error, ccxt.OrderNotFound) or ARCHIVED in str(error):
                    reports[order.id] = Report(id=order.id, state="missing")
                else:
                    log.warning("Cannot look up %s: %r", order, error)
        return list(reports.values())

    def balances(self):
        found = self.exchange.fetch_balance()
        return {c: Balance(free=found["free"][c], total=t) for c, t in found["total"].items() if t}

    def place(self, order):
        kind, price = ("limit", float(order.price)) if order.price else ("market", None)
        params = PARAMS[order.type] | {"clientOrderId": order.id}
        pair, amount = self._pair(order), float(order.amount)
        return self.exchange.create_order(pair, kind, order.side, amount, price, params)["id"]

    def cancel(self, order):
        self.exchange.cancel_order("", self._pair(order), {"clientOrderId": order.id})

    def _report(self, order, found):
        pair = self._pair(order)
        by_name = {} if order.exchange_id else {"clientOrderId": order.id}
        found = found or self.exchange.fetch_order(order.exchange_id or "", pair, by_name)
        # Only the trades say what the fees were. They can be listed later than the fill.
        trades = self._trades(found["id"], pair) if found["filled"] else []
        fees = Counter()
        for fee in (fee for trade in trades for fee in trade["fees"]):
            fees[fee["currency"]] += exact(fee["cost"])
        filled = sum(exact(trade["amount"]) for trade in trades)
        ended = found["status"] != "open" and filled >= exact(found["filled"])
        return Report(
            id=order.id,
            exchange_id=found["id"],
            state="ended" if ended else "open",
            filled=filled,
            cost=sum(exact(trade["cost"]) for trade in trades),
            fees=fees,
        )

    def _trades(self, number, pair):
        trades = page = self.exchange.fetch_order_trades(number, pair, limit=PAGE)
        while len(page) == PAGE:
            rest = {"fromId": max(int(trade["id"]) for trade in page) + 1}
            page = self.exchange.fetch_order_trades(number, pair, limit=PAGE, params=rest)
            trades = trades + page
        return trades

    def _pairs(self):
        """By Pennant's symbols."""
        return {
            pair["base"] + pair["quote"]: pair
            for pair in self.exchange.load_markets().values()
            if pair["spot"] and pair["quote"] == self.quote
        }

    def _pair(self, order):
        return self._pairs()[order.symbol]["symbol"]


class PaperAccount:
    """The exchange's prices and no keys. Orders fill at the last price, and bids never do."""

    def __init__(self, real, budget):
        self._real, self._reports = real, {}
        self._held = Counter({real.quote: budget})

    def markets(self):
        self._markets = self._real.markets()
        return self._markets

    def reports(self, pending):
        self._reports = {order.id: self._reports[order.id] for order in pending}
        return list(self._reports.values())

    def balances(self):
        held = {coin: round(amount, 10) for coin, amount in self._held.items()}
        return {coin: Balance(free=amount, total=amount) for coin, amount in held.items()}

    def place(self, order):
        if order.type == "resting":
            self._reports[order.id] = Report(id=order.id, state="open")
            return
        market, sign = self._markets[order.symbol], 1 if order.side == "buy" else -1
        cost = order.amount * market.price
        self._held[market.base] += sign * float(order.amount)
        self._held[self._real.quote] -= sign * float(cost)
        self._reports[order.id] = Report(id=order.id, state="ended", filled=order.amount, cost=cost)

    def cancel(self, order):
        self._reports[order.id] = Report(id=order.id, state="ended")


def send(word, action, order):
    """Never again after a failure: the order may have arrived, and the next round will look."""
    try:
        action(order)
    except (ccxt.ExchangeError, KeyError) as error:
        log.warning("Refused: %s%s: %r", word, order, error)
    else:
        log.info("%s%s", word, order)


def one_round(client, account):
    def place(order):  # Once it is cancelled, even by hand, only the exchange's id finds it.
        client.record([Report(id=order.id, state="open", exchange_id=account.place(order))])

    reports = account.reports(client.pending)
    steps = client.steps(reports, account.balances(), account.markets())
    for order in steps.cancel:
        send("cancel ", account.cancel, order)
    for order in steps.place:
        send("", place, order)
    return steps


def follow(client, account, exchange, every):
    said, loaded = [], time.monotonic()
    while True:
        wait = every
        # A stop waits for the round: a bid still on its way would arrive after its cancellation.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
        try:
            if time.monotonic() - loaded > 3600:  # Pairs are listed and halted, and steps change.
                exchange.load_markets(reload=True)
                loaded = time.monotonic()
            steps = one_round(client, account)
        except (ccxt.DDoSProtection, ccxt.RateLimitExceeded) as error:  # Or a revoked key.
            wait = float((exchange.last_response_headers or {}).get("Retry-After", 60))
            log.warning("Pausing for %.0f seconds: %s", wait, error)
        except ccxt.BaseError as error:
            log.warning("The exchange failed: %r", error)
        else:
            for note in steps.notes:
                if note not in said:
                    log.warning("%s", note)
            said = steps.notes
            if steps.cancel or steps.place:
                wait = min(every, 1)  # The next orders may be waiting for these.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
        time.sleep(wait)


def withdraw_bids(client, account):
    """Nothing would sell what they bought."""
    with suppress(ccxt.BaseError, pennant.PennantError):  # For the id of one that timed out.
        client.record(account.reports(client.pending))
    for order in client.pending:
        if order.type == "resting":
            try:
                send("cancel ", account.cancel, order)
            except ccxt.BaseError as error:
                log.error("Cancel this yourself: %s: %r", order, error)


def connect(name, url, trade):
    options = {
        "fetchMarkets": {"types": ["spot"]},
        "fetchCurrencies": False,
        "fetchMargins": False,
        "fetchOpenOrders": {"warnWithoutSymbol": False},
    }
    exchange = getattr(ccxt, name)({"options": options})
    if trade:
        exchange.apiKey, exchange.secret = os.environ["EXCHANGE_KEY"], os.environ["EXCHANGE_SECRET"]
    if url:
        exchange.urls["api"] = {"public": url, "private": url}
    if exchange.precisionMode != ccxt.TICK_SIZE:
        sys.exit(f"{name} does not give its steps as sizes, which this example needs")
    return exchange


def parse(words):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--budget", type=float, required=True, help="how much follows Pennant; 0 sells it all")
    add("--quote", default="USDT", help="the budget's currency (default: %(default)s)")
    add("--fee", type=float, default=0.001, help="your taker fee (default: %(default)s)")
    add("--pennant", default="http://127.0.0.1:8000", metavar="URL", help="default: %(default)s")
    add("--exchange", default="binance", help="a ccxt id (default: %(default)s)")
    add("--exchange-url", metavar="URL", help="like https://testnet.binance.vision/api/v3")
    add("--every", type=float, default=5, metavar="SECONDS", help="default: %(default)s")
    add("--trade", action="store_true", help="place real orders")
    add("--ledger", metavar="FILE", help="with --trade: remembers what was bought. Keep it")
    args = parser.parse_args(words)
    if args.exchange not in ccxt.exchanges:
        parser.error(f"ccxt has no exchange called {args.exchange}")
    if not args.every > 0:
        parser.error("--every must be above 0")
    if args.trade and args.exchange not in TRADES_ON:
        parser.error(f"--trade is tested only on {', '.join(TRADES_ON)}; see TRADES_ON")
    if args.trade and not args.ledger:
        parser.error("--trade needs --ledger FILE, and the same one each time")
    return args


def main(words=None):
    args = parse(words)
    if args.trade and not (os.environ.get("EXCHANGE_KEY") and os.environ.get("EXCHANGE_SECRET")):
        sys.exit("--trade needs EXCHANGE_KEY and EXCHANGE_SECRET in the environment")
    label = "" if args.trade else "dry run  "
    logging.basicConfig(format=f"%(asctime)s  {label}%(message)s", datefmt="%F %T")
    log.setLevel(logging.INFO)
    exchange = connect(args.exchange, args.exchange_url, args.trade)
    account = RealAccount(exchange, args.quote)
    if not args.trade:
        account = PaperAccount(account, args.budget)
    terms = {"budget": args.budget, "quote": args.quote, "fee": args.fee}
    ledger = args.ledger if args.trade else ":memory:"
    for stop in STOPS:
        if signal.getsignal(stop) != signal.SIG_IGN:  # As under nohup.
            signal.signal(stop, signal.default_int_handler)
    try:
        name = account.name() if args.trade else ""
        with pennant.Client(args.pennant, ledger=ledger, account=name, **terms) as client:
            try:
                follow(client, account, exchange, args.every)
            finally:
                if args.trade:
                    withdraw_bids(client, account)
    except pennant.PennantError as error:
        sys.exit(str(error))
    except ccxt.BaseError as error:
        sys.exit(f"The account cannot be read; check the key, the clock and the network: {error}")
    except KeyboardInterrupt:
        log.info("Stopped. Nothing that it holds is sold until it runs again")


if __name__ == "__main__":
    main()
