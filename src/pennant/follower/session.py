"""A follower from its start to its stop: it checks the key and the ledger, and reports failure."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from pennant.follower.account import Account, Key, RealAccount
from pennant.follower.alerts import Alerts
from pennant.follower.binance import Binance
from pennant.follower.binance_perpetuals import BinancePerpetuals
from pennant.follower.exchange import Exchange, Failure, Refusal, from_seconds
from pennant.follower.kraken import Kraken
from pennant.follower.loop import Follower
from pennant.follower.paper import PaperAccount, PaperPerpetuals
from pennant.follower.status import Tracker
from pennant.following import Client, Market
from pennant.following.account import NO_BALANCE, ZERO
from pennant.following.ledger import Coin
from pennant.following.trust import other_market
from pennant.service.alerts.targets import targets
from pennant.service.config.alerts import AlertSettings
from pennant.service.schemas import Portfolio, market_kind
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import CostSettings
from pennant.strategy.wording import figure

log = logging.getLogger(__name__)

TRADES_ON: dict[str, type[Binance] | type[Kraken]] = {"binance": Binance, "kraken": Kraken}
_RETRY_SECONDS = 5


@dataclass(frozen=True)
class Options:
    budget: float
    quote: str
    fee: float | None
    pennant: str
    exchange: str
    perpetual: bool
    exchange_url: str | None
    every: float
    ledger: Path
    heartbeat: str | None
    costs: CostSettings
    alerts: AlertSettings
    key: tuple[str, str] | None = field(repr=False)
    """The API key and its secret. None is a dry run."""

    @property
    def title(self) -> str:
        where = self.exchange + " perpetuals" * self.perpetual
        return f"Pennant follower, {'' if self.key else 'dry run '}on {where}"


async def follow(options: Options, stop: asyncio.Event) -> None:
    """Follow the service until `stop` is set. Whatever else ends it is sent as an alert too."""
    if options.perpetual and options.exchange != "binance":
        raise PennantError("perpetuals are followed only on Binance; give --exchange binance")
    if options.key and options.exchange not in TRADES_ON:
        raise PennantError(
            f"--trade works only on {' and '.join(TRADES_ON)}; others have a dry run"
        )
    wanted = targets(options.alerts, "live")
    kind = BinancePerpetuals if options.perpetual else TRADES_ON.get(options.exchange, Exchange)
    exchange = kind(options.exchange, options.quote, options.exchange_url)
    async with Alerts(wanted, options.title) as alerts:
        try:
            await _follow(options, exchange, alerts, stop)
        except Exception as error:
            log.debug("The follower failed", exc_info=True)
            cause = str(error) if isinstance(error, PennantError | Failure) else repr(error)
            if _is_news(_last_word(options), f"{time.gmtime().tm_yday} {cause}"):
                alerts.send(f"A follower has stopped or could not start: {cause}")
            raise PennantError(cause) from None
        finally:
            await exchange.close()


def _last_word(options: Options) -> Path:
    """The file that has the day and cause of the last failure, until a start succeeds."""
    return Path(f"{options.ledger}.failed")


def _is_news(file: Path, text: str) -> bool:
    """Write `text`, and say if it is new. A supervisor may restart a refused follower all day."""
    with suppress(OSError):
        if file.exists() and file.read_text() == text:
            return False
        file.write_text(text)
    return True


async def _follow(
    options: Options, exchange: Exchange, alerts: Alerts, stop: asyncio.Event
) -> None:
    real = exchange if options.key and isinstance(exchange, Binance | Kraken) else None
    if options.key:
        exchange.api.apiKey, exchange.api.secret = options.key
    if not (key := await _connect(options, exchange, real, alerts, stop)):
        return
    fee = _fee(options, key, alerts)
    with Client(
        options.pennant,
        budget=options.budget,
        ledger=options.ledger,
        account=key.account,
        quote=options.quote,
        fee=fee,
        market=market_kind("live", options.perpetual),
        clock=exchange.now,
    ) as client:
        # A follower that has run before carries on, since it may have positions to close.
        is_new = client.file.load() is None
        reply = await asyncio.to_thread(client.ask) if is_new else None
        if isinstance(reply, Portfolio) and (
            why := other_market(reply.market, client.ledger.market)
        ):
            raise PennantError(why)
        account: Account = real or (
            PaperPerpetuals(exchange, client, options.costs)
            if isinstance(exchange, BinancePerpetuals)
            else PaperAccount(exchange, client.ledger, client.terms, options.costs)
        )
        if isinstance(real, BinancePerpetuals):
            if is_new:
                await _check_is_empty(real, options, alerts)
        elif real and (is_new or await _is_out_of_date(client, real, exchange)):
            log.info("The ledger is new or out of date, so it looks for past orders")
            await _look_for_past_orders(client, real, await exchange.markets())
        _last_word(options).unlink(missing_ok=True)
        tracker = Tracker(
            client, options.title, options.every, exchange.now(), options.costs.write_off
        )
        if tracker.was_killed:
            alerts.tell("The follower is running again, after it was killed or crashed")
        budget = figure(options.budget, digits=8)
        log.info("Following with %s %s. The ledger is %s", budget, options.quote, options.ledger)
        follower = Follower(exchange, account, client, alerts, tracker, options.heartbeat)
        if resting := await follower.run(stop):
            bids = "; ".join(map(str, resting))
            raise PennantError(f"these bids may still be resting, so cancel them yourself: {bids}")
        tracker.status.is_running = False
        tracker.save([])
        alerts.tell(
            "Stopped, with no bid resting. Nothing that it holds is closed until it runs again"
        )


async def _connect(
    options: Options,
    exchange: Exchange,
    real: Binance | Kraken | None,
    alerts: Alerts,
    stop: asyncio.Event,
) -> Key | None:
    """Reach the exchange and check the key. Gives None if it is told to stop first.

    A first start gives up at once. A later one may have coins to sell, so it keeps trying.
    """
    while not stop.is_set():
        try:
            await exchange.read_clock()
            await exchange.load_pairs()
            if not real:
                return Key(f"a dry run on {exchange.name}", exchange.listed_fee(), False)
            return _checked(await real.key())
        except Failure as failure:
            pause = exchange.resume_at - time.monotonic()
            if pause <= 0 and (isinstance(failure, Refusal) or not options.ledger.exists()):
                what = "EXCHANGE_KEY, EXCHANGE_SECRET and " * bool(real)
                raise PennantError(f"{failure}; check {what}the network") from None
            alerts.review([f"The follower cannot start yet, and closes nothing: {failure}"])
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), max(pause, _RETRY_SECONDS))
    return None


def _checked(key: Key) -> Key:
    if key.may_withdraw:
        raise PennantError(
            "this key may withdraw, so whoever steals it can empty the account; "
            "turn withdrawals off for it, or make a key that may only trade"
        )
    if key.lacks:
        raise PennantError(f"this key needs permission for: {', '.join(key.lacks)}")
    if key.may_withdraw is None:
        log.warning("The exchange does not say whether this key may withdraw; see that it may not")
    return key


def _fee(options: Options, key: Key, alerts: Alerts) -> float:
    """The fee that is kept back from each buy, and that a dry run pays."""
    fee = key.fee if options.fee is None else options.fee
    if options.key and fee < key.fee:
        log.warning("--fee is below the account's real fee, so the real one is used")
        fee = key.fee
    if (paid := key.fee if options.key else fee) > options.costs.fee + 1e-9:
        shown, assumed = (figure(one, "fraction") for one in (paid, options.costs.fee))
        alerts.tell(
            f"The fee here is {shown}, and costs.fee is {assumed}, so the signal's record and the "
            f"backtests flatter this account. Set costs.fee to {paid:g}, and backtest again"
        )
    return fee


async def _check_is_empty(account: BinancePerpetuals, options: Options, alerts: Alerts) -> None:
    """Refuse an account of perpetuals that is in use, once a lost ledger's bids are cancelled."""
    await account.cancel_strays()
    if found := await account.in_use():
        raise PennantError(
            f"the account has positions or orders in {', '.join(found)}, and Pennant needs one of "
            "its own. If they are Pennant's, give its --ledger; if that is lost, nothing is "
            "watching them, so close them on Binance and start again. Otherwise use a sub-account"
        )
    held = (await account.balances()).get(options.quote, NO_BALANCE).total
    if held > 1.1 * options.budget:
        alerts.tell(
            f"The futures wallet has {held:,.0f} {options.quote}, which is more than the budget. "
            "Under cross margin a loss can take all of it, so move the rest out"
        )


async def _is_out_of_date(client: Client, account: RealAccount, exchange: Exchange) -> bool:
    """Whether Pennant has traded since the ledger was written, as when it comes from a backup.

    Sales may be due, so it asks only about the coins whose balances the ledger cannot explain.
    """
    ledger = client.ledger
    try:
        balances = await account.balances()
        if balances.get(ledger.quote, NO_BALANCE).total == ledger.funds + ledger.cash_flow:
            return False
        changed = []
        for symbol, market in (await exchange.markets()).items():
            gained = balances.get(market.base, NO_BALANCE).total
            if coin := ledger.coins.get(symbol):
                gained -= ledger.units(symbol) + (coin.others or ZERO)
            ordered = ledger.unfilled(symbol, "buy" if gained > 0 else "sell")
            changed += [symbol] * bool(market.tradable(abs(gained) - ordered, market.price))
        orders = await account.past_orders(changed, ledger.as_of)
    except Failure as failure:
        log.warning("The ledger could not be checked against the past orders: %s", failure)
        return False
    known = {*ledger.tickets, *(fill.order_id for fill in client.file.fills())}
    return any(order.time > ledger.as_of and order.id not in known for order in orders)


async def _look_for_past_orders(
    client: Client, account: RealAccount, markets: Mapping[str, Market]
) -> None:
    """Cancel a lost ledger's bids, and have the user asked about the coins that it may have traded.

    The orders give only an estimate. They do not show a coin that the user has since sold and
    bought again, or that was redenominated, so nothing is sold on their word alone.
    """
    await account.cancel_strays()
    balances = await account.balances()
    totals = {s: balances.get(market.base, NO_BALANCE).total for s, market in markets.items()}
    held = [s for s, market in markets.items() if market.tradable(totals[s], market.price)]
    bought: dict[str, Decimal] = defaultdict(Decimal)
    for order in await account.past_orders(held, from_seconds(0)):
        bought[order.symbol] = max(bought[order.symbol] + order.units, ZERO)
    ledger = client.ledger.draft()
    for symbol, market in markets.items():
        estimate, booked = min(bought[symbol], totals[symbol]), ZERO
        if symbol in ledger.coins:
            booked = ledger.units(symbol) + ledger.unfilled(symbol, "buy")
        if market.tradable(max(estimate, booked), market.price):
            coin = ledger.coins.setdefault(symbol, Coin(base=market.base, price=market.price))
            coin.estimate, ledger.is_recovering = estimate, True
    for holding in ledger.holdings.values():
        holding.sized = False
    client.keep(ledger)
