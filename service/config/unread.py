"""Giving each setting to the strategies that read it, and naming those that none reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pennant.service.config.keys import CHOICES, changed, merged, nearest
from pennant.service.config.schema import BRAKE, Config
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import UnknownOption
from pennant.strategy.reading import departures, values_of
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import PORTFOLIO, Settings
from pennant.strategy.settings_model import flattened
from pennant.strategy.times import MINUTE


def assigned(
    config: Config,
    names: Sequence[str],
    changes: Mapping[str, Any],
    named: Mapping[str, Any] | None = None,
    rule: Rule | None = None,
) -> Config:
    """Give each change to those of the strategies that read it, and refuse one that none reads.

    `named` has changes for single strategies, which beat the others. Both kinds are judged
    together, since either may be read only because of the other. `rule` stands in for each one's
    rule, where a command runs its own. A value that a setting already has is never refused.
    """
    flat, result, warnings = flattened(merged({}, changes)), config, []
    offers = [(key, names) for key in flat if names]
    held, reasons, readable = set[tuple[str, str]](), dict[str, dict[str, str]](), set[str]()
    for name in names:
        own = flattened(merged({}, (named or {}).get(name) or {}))
        written = flattened(config.written(name)) if own else {}
        new = {key: own.pop(key) for key in [*own] if written.get(key, ...) != own[key]}
        offers += [(key, [name]) for key in new]
        if not (flat or new):
            continue
        taken, strategy = _offered(
            config, name, flat | new, own, rule, reasons.setdefault(name, {})
        )
        if strategy:
            unread, readable = taken.keys() - strategy.reads, readable | {*strategy.reads}
            differ = differing(strategy.settings, settings_or_defaults(config, name), unread)
            held |= {(key, name) for key in unread - differ}
            reasons[name] |= {key: why_unread(strategy, key, config) for key in unread}
            taken = {key: value for key, value in taken.items() if key not in unread}
        result = result.with_changes(name, changed(merged({}, taken), own))
    for key, asked in offers:
        if not all(key in reasons[name] for name in asked):  # One of them reads it.
            continue
        reason = reasons[asked[0]][key]
        problem = f"{key[:80]} would change nothing in {_listed(asked, 'or')}: {reason}"
        if (meant := nearest(key, readable, 0.9)) and meant not in reason:
            problem += f"; did you mean {meant}?"
        if held.isdisjoint((key, name) for name in asked):
            raise PennantError(problem)
        warnings += [problem] * _sounds_like_a_limit(key)
    return result.with_warnings(warnings)


def _offered(
    config: Config,
    name: str,
    changes: Mapping[str, Any],
    own: Mapping[str, Any],
    rule: Rule | None,
    reasons: dict[str, str],
) -> tuple[dict[str, Any], Strategy | None]:
    """The changes without the options that a strategy's parts do not have, and it with the rest.

    One that cannot be made for another reason is None, and will say why when it is run.
    """
    kept = dict(changes)
    while True:
        settings = config.with_changes(name, changed(merged({}, kept), own)).settings_of(name)
        try:
            strategy = Strategy.assembled(settings, name, rule)
            return kept, strategy if strategy.reads else None
        except UnknownOption as error:
            if not (unknown := [key for key in kept if f"{key}.".startswith(f"{error.key}.")]):
                return kept, None
            for key in unknown:
                reasons.setdefault(key, str(error))
                del kept[key]
        except PennantError:
            return kept, None


def made(config: Config, name: str, rule: Rule | None = None) -> Strategy | None:
    """The strategy, to ask what it reads. None if it cannot be made, which running it explains."""
    return _offered(config, name, {}, {}, rule, {})[1]


def has_plugins(settings: Settings) -> bool:
    """Whether making the strategy would run a user's code."""
    values = values_of(settings)
    names = [*(values[key] for key in CHOICES), *settings.gates, *settings.constraints]
    return not settings.code.keys().isdisjoint([*names, *settings.model.features])


def differing(settings: Settings, others: Settings, keys: Collection[str]) -> set[str]:
    """Those of the keys that differ between the two. Switching off what is off is no difference."""
    ours, theirs = departures(settings), departures(others)
    found = {key for key in ours | theirs if ours.get(key, ...) != theirs.get(key, ...)}
    found -= {key for key, on in values_of(settings).items() if on is False and "enabled" in key}
    return {key for key in keys if any(f"{one}.".startswith(f"{key}.") for one in found)}


def own_unread(
    config: Config, strategy: Strategy, keys: Collection[str], before: Config
) -> dict[str, str]:
    """A sentence for each of these keys that the strategy does not read and that has changed.

    One that could be taken for a loss limit, or for an option of its name, is named at any value.
    """
    name, unread = strategy.name, {*keys} - strategy.reads
    if not unread:
        return {}
    found = differing(strategy.settings, settings_or_defaults(before, name), unread)
    found |= {
        key
        for key in unread
        if _sounds_like_a_limit(key) or key.replace("rule.", "rule.options.") in strategy.reads
        if not switched_off(strategy, key)
    }
    return {
        key: f"strategies.{name}.{key[:80]} changes nothing: {why_unread(strategy, key, config)}"
        for key in sorted(found)
    }


def switched_off(strategy: Strategy, key: str) -> str | None:
    """If a key belongs to a part that the strategy has and does not use: why it does not."""
    values, section = values_of(strategy.settings), key.partition(".")[0]
    switches = [f"{section}.enabled", *["guard.check_record"] * (section == "guard")]
    switches += ["guard.enabled"] * (section in ("cooldown", "filter"))
    for switch in switches:
        if values.get(switch) is False and switch in strategy.reads:
            return f"it is off while {switch} is false"
    if section == "universe":
        return "there is no universe while universe.top is null"
    if section == "model" and not strategy.uses_forecasts:
        return "it uses no forecasts"
    if key.removeprefix("rule.options.") in strategy.rule.unused_options:
        return "this form of its rule does not use it"
    return None


def why_unread(strategy: Strategy, key: str, config: Config | None = None) -> str:
    """Why a strategy does not read a key, with the key that was probably meant."""
    advice = f". A strategy's loss limit is {BRAKE}" * _sounds_like_a_limit(key)
    section = key.partition(".")[0]
    if reason := switched_off(strategy, key):
        return reason + advice
    for place, part in (("rule", strategy.rule), ("exit", strategy.exit)):
        if key.startswith(f"{place}.options."):
            return f"the options of its {place} are: {', '.join(type(part).model_fields) or 'none'}"
    if section in ("gates", "constraints"):
        return f"it has no {section[:-1]} {key.split('.')[1]} with that option"
    if not strategy.rule.built_in and section == "portfolio":
        return "nothing reads it; if your rule does, name the key in its `reads`"
    if not key.endswith("max_drawdown") and (meant := nearest(key, strategy.reads, 0.85)):
        return f"nothing reads it; did you mean {meant}?"
    for name in config.strategies if config else ():
        if config and not has_plugins(settings_or_defaults(config, name)):
            other = made(config, name)
            if other and name != strategy.name and key in other.reads:
                return f"it is read by {name}, as strategies.{name}.{key}{advice}"
    return f"nothing reads it{advice}"


def top_level_warning(chosen: Mapping[str, Any], strategies: Sequence[Strategy]) -> Iterator[str]:
    """Name the settings at a file's top level that some of these strategies do not have."""
    missed: dict[tuple[str, ...], list[str]] = {}
    for key, value in chosen.items():
        without = tuple(
            one.name
            for one in strategies
            if (values_of(one.settings) | one.values).get(key, value) != value
            or (key not in one.reads and value is not False)
        )
        missed.setdefault(without, []).append(key[:80])
    for names, keys in missed.items():
        if names:
            keys.sort(key=_sounds_like_a_limit, reverse=True)
            meant = BRAKE if _sounds_like_a_limit(keys[0]) else None
            yield (
                f"{', '.join(keys)} at the top of the config file "
                f"{'do' if keys[1:] else 'does'} not apply to {_listed(names, 'or')}. "
                + (
                    f"A strategy's loss limit is under its name, as strategies.{names[0]}.{meant}"
                    if meant
                    else f"A strategy's settings go under its name, in strategies.{names[0]}"
                )
                + "; `pennant init --upgrade` moves the top level's to where they apply"
            )


def service_unread(config: Config) -> dict[str, str]:
    """The keys outside the strategies that nothing reads under this config, with the reasons."""
    found: dict[str, str] = {}
    if config.feed.exchange != "binance":
        reason = "it is only for feed.exchange binance, and ccxt does not use it"
        found |= dict.fromkeys(("feed.reorder_window", "feed.archive_url"), reason)
    if config.symbols:
        found["feed.quote"] = "symbols names the coins, and so their quote currency"
    if not config.signals.webhooks:
        reason = "signals.webhooks is empty"
        found |= dict.fromkeys(("signals.webhook_markets", "signals.webhook_strategies"), reason)
    if not config.alerts.urls:
        found["alerts.markets"] = "alerts.urls is empty"
    if any(config.settings_of(name).data.bar % MINUTE for name in config.enabled):
        found["store.keep_ticks"] = "a data.bar that is not whole minutes needs all the ticks"
    return found


def risk_unread(config: Config, names: Sequence[str], before: RiskSettings) -> list[str]:
    """Warn of the `risk` keys that a run does not read. Refuse one that differs from `before`.

    `names` are what a backtest or a search runs. A service has none.
    """
    found = (
        {"trading": "it is for a running service, and a backtest always trades"} if names else {}
    )
    if (names and PORTFOLIO not in names) or not config.capital:
        reason = "it is for the portfolio, which is not being run; sizing.exposure sizes a strategy"
        found |= dict.fromkeys(config.risk.for_backtests, reason)
    now, usual = dict(config.risk), dict(RiskSettings())
    unread = {key: reason for key, reason in found.items() if now[key] != usual[key]}
    for key, reason in unread.items():
        if now[key] != getattr(before, key):
            raise PennantError(f"risk.{key} would change nothing: {reason}")
    if not names:  # Or an edit that closes everything would be passed over in silence.
        overridden = (key for key, value in before if value not in (now[key], usual[key]))
        unread |= dict.fromkeys(overridden, "--set overrides the config file; restart without it")
    return [f"risk.{key} changes nothing: {reason}" for key, reason in unread.items()]


def in_force(config: Config) -> dict[str, Any]:
    """Every setting that something reads, by dotted key. An edit to any other changes nothing."""
    values = flattened(config.model_dump(exclude={"strategies", "account", "costs", "universe"}))
    for name, entry in config.strategies.items():
        settings = config.settings_of(name)
        strategy = None if has_plugins(settings) and not entry.enabled else made(config, name)
        own = strategy.values if strategy else values_of(settings)
        own = own | {"enabled": entry.enabled, "capital": entry.capital}
        own[BRAKE] = "default" if settings.brake.is_shipped else settings.brake.max_drawdown
        values |= {f"strategies.{name}.{key}": value for key, value in own.items()}
    values |= {f"plugins.{name}": one.digest for name, one in config.code.items()}
    return {key: values[key] for key in values.keys() - service_unread(config).keys()}


def settings_or_defaults(config: Config, name: str) -> Settings:
    """The defaults stand in for a strategy that is not there, or is not yet complete."""
    with suppress(PennantError):
        return config.settings_of(name)
    return Settings()


def _sounds_like_a_limit(key: str) -> bool:
    return key.endswith(("stop_loss", "max_drawdown"))


def _listed(names: Sequence[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
