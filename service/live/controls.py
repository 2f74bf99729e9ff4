"""What a person can tell a running service: to pause, close everything, resize, or resume."""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress

from pennant.service.live.state_store import StateStore
from pennant.service.publishing.publisher import Context
from pennant.service.state import resume
from pennant.service.state.strategy_group import Closing
from pennant.strategy.loss_limit import LossRecord
from pennant.strategy.settings import PORTFOLIO

log = logging.getLogger(__name__)


def obey(state_store: StateStore, context: Context, now: int) -> None:
    """Bring what is published into line with the `risk` settings. Call it several times a second.

    It goes by how things stand and not by what has changed, so a restart misses nothing.
    """
    if (risk := context.config().risk) != state_store.risk:
        state_store.risk = risk
        state_store.overrule(now)
    if (names := resume.take_request(context.journal.path)) is not None:
        said = " ".join(_resume(state_store, names, now))
        of = f" for {', '.join(names)}" * bool(names)
        said = said or f"No brake or loss limit was engaged{of}, so nothing has changed."
        if state_store.state.strategies[PORTFOLIO].loss.engaged(risk):
            said += " The portfolio's loss limit is still engaged."
        said += f" risk.trading is still {risk.trading}." * (risk.trading != "on")
        state_store.commit()
        log.info("%s", said)
        with suppress(OSError):
            resume.answer(context.journal.path, said)
    if risk.trading != "on":
        state_store.withdraw(now, risk.trading)
    _close_unwanted(state_store, now)
    _mind_changes(state_store, now)


def _close_unwanted(state_store: StateStore, now: int) -> None:
    """Close everything while trading is flat, and otherwise the portfolio's unfunded positions."""
    state, group = state_store.state, state_store.group
    # One that was switched off has a rule of its own to close it.
    unfunded = {
        name
        for name, share in group.capital.items()
        if not (share or isinstance(group.strategies[name].rule, Closing))
    }
    if unfunded & state.strategies[PORTFOLIO].standing_bids(now).keys():
        state_store.withdraw(now, "settings")
    for name, own in state.strategies.items():
        # A follower would keep the coins of one that has not decided.
        own.undecided &= state_store.risk.trading != "flat"
        for position in own.held:
            is_out = name == PORTFOLIO and position.strategy in unfunded
            unwanted = is_out or state_store.risk.trading == "flat"
            if unwanted and not set(position.symbols) <= state.halts(now):
                state_store.close_now(name, position, now, "flat")


def _mind_changes(state_store: StateStore, now: int) -> None:
    """Have a strategy decide again when its size has changed, or it is free to open again."""
    risk, states, group = state_store.risk, state_store.state.strategies, state_store.group
    stopped = states[PORTFOLIO].loss.engaged(risk)
    for name in group.strategies:
        own, share = states[name], group.capital.get(name, 0.0)
        sizing = [share, risk.scale, risk.max_leverage, risk.max_crash_loss] if share else []
        held_back = risk.trading != "on" or bool(share and stopped)
        if (sizing, held_back) == (own.sizing, own.held_back):
            continue
        if share and stopped and not own.held_back:  # The log goes on showing its own signals.
            log.warning("The loss limit is engaged: the portfolio opens nothing for %s", name)
        if (sizing and own.sizing and sizing != own.sizing) or (own.held_back and not held_back):
            _decide_again(state_store, name, now)
        own.sizing, own.held_back = sizing, held_back
        state_store.touch()


def _resume(state_store: StateStore, names: Collection[str], now: int) -> Iterator[str]:
    """Release the engaged limits of these names, or of all, and measure them from this moment."""
    group, states, risk = state_store.group, state_store.state.strategies, state_store.risk
    account = states[PORTFOLIO]
    equity, wanted = account.books.published.equity, names or states
    if PORTFOLIO in wanted and account.loss.engaged(risk) and equity > 0:
        account.loss = LossRecord(equity)
        state_store.overrule(now)
        yield "The loss limit is released, and now counts from today's equity."
    for name in filter(wanted.__contains__, group.strategies):
        books, brake = states[name].books, group.brake(name, risk)
        if brake and not brake.allows(books.drawdown) and books.published.equity > 0:
            books.peak = books.published.equity
            state_store.overrule(now)
            _decide_again(state_store, name, now)
            yield f"The brake of {name} is released, and now counts from today's equity."


def _decide_again(state_store: StateStore, name: str, now: int) -> None:
    own = state_store.state.strategies[name]
    if state_store.group.strategies[name].rule.catches_up:
        own.pending_decision = "decision" if own.pending_decision == "decision" else "sizes"
        if own.standing_bids(now):
            state_store.withdraw(now, "settings")
