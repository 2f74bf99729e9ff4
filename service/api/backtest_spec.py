"""A backtest that has been checked, and all that its process needs in order to run it.

A request may change a strategy, but neither the service nor what code is run. It can choose among
the plug-ins that the config file names. Their options are judged as they end up, and not as they
were sent, so no spelling of a key gets round the check.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pennant.service.api.limits import check_length, within_memory
from pennant.service.api.public_settings import public_result
from pennant.service.backtests.choice import Choice, reply
from pennant.service.backtests.extent import with_stored_bar
from pennant.service.backtests.run import Workbench
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.feed import FeedSettings
from pennant.service.config.keys import checked, merged
from pennant.service.config.schema import Config, StrategyEntry
from pennant.service.config.server import ServerSettings
from pennant.service.config.unread import assigned, risk_unread
from pennant.service.feeds.download import fetch_missing
from pennant.service.history import StoredHistory, check_range, choose_symbols
from pennant.service.store import IMPORTED, SIMULATED, Claim, Store, claiming
from pennant.service.workers.process import WorkerError
from pennant.service.workers.worker import Tell
from pennant.strategy.errors import PennantError
from pennant.strategy.rules import RULES
from pennant.strategy.settings import Settings
from pennant.strategy.times import parse_duration

_WAY_OUT = "can be set only in the config file or with --set"


@dataclass(frozen=True)
class BacktestSpec:
    store_root: Path
    symbols: tuple[str, ...]
    start: int
    end: int
    choice: Choice
    compute: ComputeSettings
    feed: FeedSettings

    @classmethod
    def checked(
        cls,
        config: Config,
        store: Store,
        limits: ServerSettings,
        span: tuple[int, int],
        names: Sequence[str],
        symbols: Sequence[str],
        overrides: Mapping[str, Any],
    ) -> Self:
        """Refuse now whatever can be known now, so that no mistake waits in the queue."""
        check_length(limits, *span)
        history = StoredHistory(store)
        config = with_stored_bar(config, history, symbols, downloads=True)
        choice = requested_choice(config, names, overrides)
        strategies = choice.strategies
        symbols = choose_symbols(history, symbols or config.symbols, strategies, span)
        sources = {one.source for one in store.series(symbols)}
        for strategy in strategies:
            strategy.check_runnable(len(symbols))
            if sources <= {IMPORTED, SIMULATED}:  # An exchange may yet supply what is lacking.
                check_range(history, symbols, strategy, *span)
        compute = within_memory(limits, config.compute, pools=len(strategies))
        return cls(store.root.resolve(), symbols, *span, choice, compute, config.feed)

    def run(self, tell: Tell) -> bytes:
        """The result as JSON. It tells each stage, with the finished fraction of that."""

        def progress(stage: str, done: float) -> None:
            tell((stage, min(1.0, max(0.0, done))))

        store, symbols, choice, end = Store(self.store_root), self.symbols, self.choice, self.end
        try:
            with claiming(store.root, Claim("a backtest", symbols, end)):
                strategies = choice.strategies
                fetch_missing(self.feed, store, strategies, symbols, self.start, end, progress)
                bench = Workbench.of(store, self.compute)
                outcomes = choice.run(bench, symbols, self.start, end, progress)
        except OSError as error:
            raise WorkerError(f"{error}; check the disk's free space and try again") from None
        results = [public_result(one.result, choice) for one in outcomes.values()]
        for result in results:
            result.notes.extend(f"{warning}." for warning in choice.warnings)
        return reply(results).model_dump_json().encode()


def requested_choice(config: Config, names: Sequence[str], overrides: Mapping[str, Any]) -> Choice:
    """The strategies to run. An override under `strategies.NAME` beats one for all of them."""
    names = names or [config.default_strategy]
    members, known = config.members(names), len(config.warnings)
    shared = merged({}, overrides)
    named = shared.pop("strategies", {})
    if risk := {"risk": shared.pop("risk")} if "risk" in shared else {}:
        before = config.model_dump(include={"risk": True, "feed": {"market"}})
        wanted = config.model_copy(update={"risk": checked(Config, merged(before, risk)).risk})
        risk_unread(wanted, names, config.risk)
        config = wanted
    if not (isinstance(named, dict) and all(isinstance(own, dict) for own in named.values())):
        raise PennantError("strategies must hold settings by name, like strategies.dip.costs.fee")
    for name, own in named.items():
        if name not in members:
            raise PennantError(
                f"strategies.{name[:40]} would change nothing: the run is of {', '.join(members)}; "
                "choose another --strategy"
            )
        if own.get("capital") == config.strategies[name].capital:  # As in a result's settings.
            del own["capital"]
    # This comes first, since to find who reads a key is to hand plug-ins their options.
    for name in members:
        _check_overrides(config, name, merged(shared, named.get(name, {})))
    config = assigned(config, members, shared, named)
    return replace(Choice.of(config, names), warnings=(*dict.fromkeys(config.warnings[known:]),))


def _check_overrides(config: Config, name: str, overrides: Mapping[str, Any]) -> None:
    """Refuse those that reach beyond a strategy's settings, or could make code run."""
    for key in overrides:
        if (
            key in Config.model_fields | StrategyEntry.model_fields
            and key not in Settings.model_fields
        ):
            raise PennantError(
                f"{key} cannot be overridden; only these can: risk, "
                f"{', '.join(Settings.model_fields)}"
            )
    settings = config.with_changes(name, overrides).settings_of(name)
    held = _plug_in_options(config.settings_of(name))
    for (key, plug_in), value in _plug_in_options(settings).items():
        if (key, plug_in) in held and held[key, plug_in] == value:
            continue
        # A library's parameters can name files to write and machines to call, and even a
        # number can be a port or a count of threads.
        if key.startswith("model.options"):
            raise PennantError(f"model.options {_WAY_OUT}")
        # A user's plug-in may take text as a module, a path or an expression.
        if not _is_plain(value):
            raise PennantError(
                f"{key[:80]} {_WAY_OUT}; a request can give the plug-in {plug_in} only "
                "numbers, durations, true and false"
            )


def _plug_in_options(settings: Settings) -> dict[tuple[str, str], Any]:
    """What users' code will be handed, by its dotted key and that code's name."""
    model = settings.model
    chosen = [
        ("model.options", model.recipe, model.options),
        ("rule.options", settings.rule.entry, settings.rule.options),
        # With `default` it is the rule that names the exit, which may be a plug-in too.
        ("exit.options", _exit_of(settings), settings.exit.options),
        *((f"model.features.{name}", name, options) for name, options in model.features.items()),
        *((f"gates.{name}", name, options) for name, options in settings.gates.items()),
        *((f"constraints.{name}", name, options) for name, options in settings.constraints.items()),
    ]
    return {
        (f"{place}.{key}", name): value
        for place, name, options in chosen
        if name in settings.code
        for key, value in options.items()
    }


def _exit_of(settings: Settings) -> str:
    if settings.exit.kind != "default":
        return settings.exit.kind
    entry = settings.rule.entry
    rule = settings.code[entry].load() if entry in settings.code else RULES.get(entry)
    return str(getattr(rule, "default_exit", ""))


def _is_plain(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    if isinstance(value, str):  # The page sends every value as text.
        for read in (float, parse_duration):
            with suppress(ValueError):
                read(value)
                return True
        return value.lower() in ("true", "false")
    return value is None or isinstance(value, int | float)
