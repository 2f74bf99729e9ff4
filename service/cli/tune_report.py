"""What `pennant tune` found, for the terminal."""

import re
from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from pennant.service.config.ranges import split_key
from pennant.service.tuning.findings import Sensitivity, TuneResult
from pennant.service.tuning.setting_words import SettingWords
from pennant.strategy.times import parse_duration
from pennant.strategy.tuning.verdict import CONFIDENCE, format_confidence
from pennant.strategy.wording import period, span

_TRIALS_SHOWN, _COINS_SHOWN = 10, 8


def print_findings(findings: TuneResult) -> None:
    console, coins = Console(markup=False, highlight=False), findings.symbols
    named = ", ".join(coins) if len(coins) <= _COINS_SHOWN else f"{len(coins):,} coins"
    step = span(parse_duration(findings.judged_by)).removeprefix("1 ")
    console.print(
        f"{findings.strategy} on {named}, judged on its equity every {step}\n"
        f"Searched {period(findings.intervals[0][0], findings.intervals[-1][1])}\n"
        f"Held out {period(*findings.held_out)}\n",
        style="dim",
    )
    for risk in findings.risks:
        console.print(risk + "\n")
    console.print(findings.verdict + "\n", style="bold")
    _print_whole(console, _comparison(findings))

    shown = min(_TRIALS_SHOWN, findings.trials)
    rest = f"; --json has all {findings.trials:,}" * (shown < findings.trials)
    console.print(f"Trials over the search, best first{rest}", style="bold")
    _print_whole(console, _trials(findings))
    console.print("How much each setting matters, over the search", style="bold")
    for one in findings.sensitivity:
        console.print(_parts(one, SettingWords.of(one.setting, findings.strategy)))
        console.print(Padding(one.reading, (0, 0, 1, 2), expand=False))
    for line in _details(findings):
        console.print(line)


def _print_whole(console: Console, table: Table) -> None:
    """Print a table even past the terminal's edge, since a figure cut short reads as another."""
    needed = console.measure(table, options=console.options.update_width(10_000)).maximum
    Console(markup=False, highlight=False, width=max(needed, console.width)).print(table, "")


def _table(*headings: str, padding: int = 1) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, padding))
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left")
    return table


def _comparison(findings: TuneResult) -> Table:
    table = _table("", "Current", *["Winner"] * bool(findings.winner))
    for name, *cells in _rows(findings):
        table.add_row(name, *cells, style="" if cells else "bold")
    return table


def _rows(findings: TuneResult) -> Iterator[tuple[str, ...]]:
    both = [one for one in (findings.current, findings.winner) if one]
    guarded = any(one.guarded for one in both)
    yield ("Settings",)
    for key in findings.current.values:
        words = SettingWords.of(key, findings.strategy)
        yield f"  {words.title}", *(words.write(one.values[key]) for one in both)
    checked = "with" if findings.scored == "guarded" else "without"
    yield ("Search" + f", {checked} risk checks" * guarded,)
    yield "  Net return", *(f"{one.search.net_return:+.2%}" for one in both)
    yield "  Trades by interval", *(" ".join(map(str, one.search.trades)) for one in both)
    yield "  Score", *(f"{one.search.score:.2f}" for one in both)
    books = {"Held out" + ", without risk checks" * guarded: [one.held_out_bare for one in both]}
    if guarded:
        books["Held out, with risk checks"] = [one.held_out for one in both]
    for title, results in books.items():
        yield (title,)
        yield "  Net return", *(f"{one.net_return:+.2%}" for one in results)
        yield "  Trades", *(f"{one.trades:,}" for one in results)
        yield "  Max drawdown", *(f"{one.max_drawdown:.2%}" for one in results)
        yield "    from lows", *(f"{one.max_drawdown_from_lows:.2%}" for one in results)


def _trials(findings: TuneResult) -> Table:
    ends = [key.rpartition(".")[2] for key in findings.ranges]
    headings, named = [], {key: SettingWords.of(key, findings.strategy) for key in findings.ranges}
    for key, end in zip(findings.ranges, ends, strict=True):
        owner, setting = split_key(key)
        words = re.split("[-._ ]", named[key].label or (setting if ends.count(end) > 1 else end))
        headings.append("\n".join(filter(None, [owner, *words])))
    table = _table("Score", "Return", "Trades", *headings, padding=int(len(headings) < 6))
    for trial in findings.table[:_TRIALS_SHOWN]:
        figures = f"{trial.net_return:+.1%}", f"{sum(trial.trades):,}{'*' * (not trial.eligible)}"
        values = (named[key].write(value) for key, value in trial.values.items())
        table.add_row(f"{trial.score:5.2f}", *figures, *values)
        if not trial.eligible:
            table.caption, table.caption_justify = "* too few to win", "left"
    return table


def _parts(one: Sensitivity, words: SettingWords) -> Table:
    table = _table(words.title, "Trials", "Median score", "Median return")
    for part in one.parts:
        table.add_row(
            f"  {words.write(part.values)}",
            f"{part.eligible:,}" + f" of {part.trials:,}" * (part.eligible < part.trials),
            "-" if part.median_score is None else f"{part.median_score:.2f}",
            "-" if part.median_net_return is None else f"{part.median_net_return:+.1%}",
        )
    table.box = None
    return table


def _details(findings: TuneResult) -> Iterator[str]:
    yield f"Trials: {findings.trials:,}, of which {findings.eligible:,} traded enough to count."
    yield "A score is the intervals' mean annual Sharpe ratio, less its standard error."
    held_out = findings.held_out_confidence
    if findings.deflated_sharpe is not None and held_out is not None:
        yield (
            f"Confidence that it beats luck: {format_confidence(findings.deflated_sharpe)} in the "
            f"search (the deflated Sharpe ratio), and {format_confidence(held_out)} when held out. "
            f"An edge needs {CONFIDENCE:.0%} of each."
        )
    yield f"Over the held-out period, buy and hold gave {findings.buy_and_hold:+.2%}, and cash 0%."
    yield from findings.notes
    if findings.config:
        advice = f"use it with --config {findings.config}"
        yield f"Wrote {findings.config}; {advice if findings.edge else 'it is no reason to trade'}."
    elif findings.winner:
        yield "Wrote no config, as no edge was found. To keep the winner, add --output F.yaml."
    else:
        yield "Wrote no config, as there is no winner."
