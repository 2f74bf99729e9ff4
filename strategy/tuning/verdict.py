"""Whether a search found anything, in plain words. The burden of proof is on the winner."""

from collections.abc import Sequence
from typing import NamedTuple

from pennant.strategy.tuning.score import Outcome, Quota
from pennant.strategy.wording import counted

CONFIDENCE = 0.95
FEWEST_TRADES = 30


class Verdict(NamedTuple):
    edge: bool
    text: str


def judge(search: Outcome, held_out: Outcome, current: Outcome, trials: int, looks: int) -> Verdict:
    """Judge the winner of `trials`. `current` is the held-out outcome of the user's settings.

    `looks` counts the winners that have been tried on the held-out period, this one included.
    """
    deflated, confirmed = search.sharpe.deflated(trials), held_out.sharpe.deflated(looks)
    best = f"The best of {trials:,} trials" if trials > 1 else "The only trial"
    story = f"{best} {_result(search)} in the search, and {_result(held_out)} when held out."
    if search.net_return <= 0:
        doubt = "it did not pay its costs even where it was chosen"
    elif held_out.net_return <= 0:
        doubt = "its profit did not carry over"
    elif deflated < CONFIDENCE:
        doubt = f"allowing for so many trials, the confidence in it is {_short_of(deflated)}"
    elif sum(held_out.activity) < FEWEST_TRADES:
        doubt = (
            f"fewer than {FEWEST_TRADES} held-out trades, or days in the market, cannot confirm it "
            "(for more, widen the range or raise tune.held_out)"
        )
    elif confirmed < CONFIDENCE:
        doubt = f"its held-out confidence is {_short_of(confirmed)}"
    else:
        better = held_out.net_return > current.net_return
        return Verdict(
            True,
            f"An edge is likely. {story} Luck is an unlikely cause of either. "
            f"{'Your' if better else 'It is no improvement, though: your'} current settings "
            f"{_result(current)} there. One period is no promise; watch it on paper first.",
        )
    return Verdict(False, f"No edge found. {story} That is no better than luck: {doubt}.")


def nothing_to_judge(trials: Sequence[Outcome], quota: Quota, gated: bool) -> str:
    count = f"Of {counted(len(trials), 'trial')}"
    gates = " past the risk checks" * gated
    if not (traded := [trial for trial in trials if any(trial.activity)]):
        return (
            f"No edge found. {count}, none made a trade{gates}, so there is no winner. To get one, "
            "put settings that buy more readily in tune.ranges, or tune on a longer range."
        )
    return (
        f"No edge found. {count}, none made {quota}{gates}, so there is no winner. To judge a rule "
        f"that trades this rarely, add --set tune.min_trades={max(map(quota.reached, traded))}, "
        "which is the most that any reached; or lower tune.intervals, or tune on a longer range."
    )


def format_confidence(confidence: float) -> str:
    """Rounded down, so that a near miss never reads as the mark itself."""
    return f"{int(confidence * 100)}%"


def _short_of(confidence: float) -> str:
    return f"{format_confidence(confidence)}, under the {CONFIDENCE:.0%} needed"


def _result(outcome: Outcome) -> str:
    if not (trades := sum(outcome.trades)):
        return "made no trade"
    verb = "made" if outcome.net_return > 0 else "lost"
    return f"{verb} {abs(outcome.net_return):.1%} in {counted(trades, 'trade')}"
