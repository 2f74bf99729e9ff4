"""Defaults, then the file, then a preset, then the command line: one checked `Config`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pennant.service.config.code import FileCode, find_code
from pennant.service.config.keys import changed, checked, merged
from pennant.service.config.schema import SHARED, Config, StrategyEntry
from pennant.service.config.shipped import PERPETUALS_ONLY, needs_perpetuals
from pennant.service.config.signals import StoreSettings
from pennant.service.config.unread import (
    assigned,
    differing,
    has_plugins,
    made,
    own_unread,
    risk_unread,
    service_unread,
    settings_or_defaults,
    switched_off,
    top_level_warning,
)
from pennant.service.config.yaml_text import parse_assignment, read_yaml
from pennant.service.migrations.config_file import (
    FORMER_DEFAULTS,
    upgraded,
    without_generated_shares,
)
from pennant.strategy.errors import PennantError
from pennant.strategy.reading import DEFAULTS, within
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import PORTFOLIO, PRESETS, THRESHOLD, Code, Settings
from pennant.strategy.settings_model import flattened

DEFAULT_FILE = Path("config.yaml")


@dataclass(frozen=True)
class ConfigSource:
    """Where the settings come from, kept so that a running service can read them again."""

    file: Path | None = None
    """None reads `config.yaml` in the working folder, if there is one."""
    preset: str | None = None
    """It is for `threshold`, which it makes the default strategy."""
    assignments: tuple[str, ...] = ()
    """Each is `key=value`."""
    strategies: tuple[str, ...] = ()
    """Those that a command was told to run."""
    live: bool = False
    """People may follow these signals, so a preset does not turn the guard off."""
    runs_one: bool = False
    """Whether, told none, it runs `default_strategy` and not all that are enabled."""
    rule: Rule | None = None
    """Stands in for those strategies' rules, where a command runs one of its own."""
    new_strategy: str | None = None
    """The name of a strategy to add and run by default, for a program that brings its own rule."""
    unused: tuple[str, ...] = ()
    """The sections of the config that the command does not read."""

    @property
    def path(self) -> Path:
        return self.file or DEFAULT_FILE

    def load(
        self,
        *changes: Mapping[str, Any],
        defaults: Mapping[str, Any] | None = None,
        code: Mapping[str, Code] | None = None,
    ) -> Config:
        """Read and check the settings. An assignment that nothing in the run reads is refused.

        `changes` count as further assignments. `defaults` lie below the assignments, and need not
        be read. `code` has plug-ins that a program hands over.
        """
        written = merged({}, read_yaml(self.path)) if self.file or self.path.exists() else {}
        preset = dict(PRESETS[self.preset]) if self.preset else {}
        if self.live:
            preset.pop("guard", None)
        layers = changed(written, preset)
        if self.preset:
            layers["default_strategy"] = THRESHOLD
        elif self.new_strategy:
            layers = merged({"strategies": {self.new_strategy: {}}}, layers)
            layers["default_strategy"] = self.new_strategy
        given = self._given(changes)
        file = upgraded(layers, flattened(merged(layers, given)).get("feed.market") == "perpetual")
        own = {name: given.pop(name) for name in Settings.model_fields if name in given}
        named = _take_strategy_settings(given)
        unshared = without_generated_shares(file.values, given)
        values = merged(unshared, given)
        if self.preset == "spo" and not values.get("symbols"):
            values["symbols"] = ["ETHUSDT"]

        before = self._with_code(checked(Config, values), code or {})
        config = before = before.with_changes(THRESHOLD, preset)
        asked = self.strategies or (config.default_strategy,) * self.runs_one
        run = config.members(asked) or config.enabled
        for name in config.strategies:
            lower = merged({}, defaults or {}) if name in run else {}
            config = config.with_changes(name, changed(lower, named.get(name, {})))
        if running := "strategies" not in self.unused:
            config = assigned(config, run, own, named, self.rule)
        else:  # No plug-in is loaded for such a command, and any bar that it needs is threshold's.
            config = config.with_changes(THRESHOLD, own)
        shared = {key: value for key, value in flattened(own).items() if within(key, SHARED)}
        if shared and (self.rule or not self.strategies):
            top = checked(Config, merged(config.model_dump(include={*own}), shared))
            sections = {key.partition(".")[0] for key in shared}
            config = config.model_copy(update={name: getattr(top, name) for name in sections})
        for name in config.strategies:
            config.settings_of(name)

        warnings = list(self._unread_in_the_service(config, flattened(given | own), written))
        if "risk" not in self.unused:
            saved = checked(RiskSettings, written.get("risk") or {}, "risk.")
            warnings += risk_unread(config, asked, saved)
        elif "risk" in given:
            raise PennantError(
                "this command does not read risk; set it in the config file of the service"
            )
        if running:
            config = config.with_inherited(file.inherited)
            warnings += _about_perpetuals(config, unshared != file.values)
            warnings += self._unread_in_strategies(config, before, asked, named, written)
            warnings += self._not_run(config, asked, flattened(given), named)
        if "store.keep_ticks" in service_unread(config):
            config = config.model_copy(update={"store": StoreSettings()})
        return config.with_warnings(warnings)

    def _given(self, changes: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for assignment in self.assignments:
            key, equals, text = assignment.partition("=")
            if not equals:
                raise PennantError(f"--set needs key=value, like costs.fee=0.001: {assignment!r}")
            given = merged(given, parse_assignment(key.strip(), text))
        for more in changes:
            given = changed(given, more)
        return given

    def _with_code(self, config: Config, given: Mapping[str, Code]) -> Config:
        code = {
            name: find_code(name, where, self.path.parent) for name, where in config.plugins.items()
        }
        # A copy of these settings may be saved in another folder.
        files = {
            n: f"{one.path}:{one.attribute}" for n, one in code.items() if isinstance(one, FileCode)
        }
        plugins = config.plugins | files
        return config.model_copy(update={"plugins": plugins}).with_code({**code, **given})

    def _unread_in_the_service(
        self, config: Config, given: Mapping[str, Any], written: Mapping[str, Any]
    ) -> Iterator[str]:
        """Warn of the keys that nothing reads. Refuse an assigned one, unless its part is off."""
        for key, reason in service_unread(config).items():
            section, name = key.split(".")
            group = getattr(config, section)
            value, usual = getattr(group, name), getattr(checked(type(group), {}), name)
            if key in given and key in ("feed.reorder_window", "store.keep_ticks"):
                saved = getattr(checked(Config, {section: written.get(section)}), section)
                if value != getattr(saved, name):
                    raise PennantError(f"{key} would change nothing: {reason}")
            if value not in (usual, FORMER_DEFAULTS.get(key, ...)):
                yield f"{key} changes nothing: {reason}"
        for key in given:
            is_own = within(key, Settings.model_fields) and not within(key, ["data.bar", *SHARED])
            if within("strategies" if is_own else key, self.unused):
                yield f"{key[:80]} changes nothing: this command does not read it"

    def _unread_in_strategies(
        self,
        config: Config,
        before: Config,
        asked: Sequence[str],
        named: Mapping[str, Any],
        written: Mapping[str, Any],
    ) -> Iterator[str]:
        """Warn of the file's keys that a strategy does not read, and refuse assigned ones."""
        run, concerned = config.members(asked) or config.enabled, []
        chosen = upgraded(written, config.feed.perpetual).chosen
        for name in config.strategies:
            entry = flattened((written.get("strategies") or {}).get(name) or {})
            if not (entry or chosen or named.get(name)):
                continue
            if name not in run and has_plugins(config.settings_of(name)):
                continue
            if not (strategy := made(config, name, self.rule if name in run else None)):
                continue
            unread = own_unread(config, strategy, flattened(named.get(name, {})), before)
            new = unread and differing(
                strategy.settings, settings_or_defaults(before, name), unread
            )
            if refused := [unread[key] for key in sorted(new) if not switched_off(strategy, key)]:
                raise PennantError("; ".join(refused))
            unread |= own_unread(config, strategy, entry, config.with_own(name, {}))
            yield from unread.values()
            if name in (run if asked else config.capital or run):
                concerned.append(strategy)
        for key, value in flattened(before.model_dump(include={"account", "costs"})).items():
            is_own = (key in flattened(before.written(name)) for name in run)
            if value != DEFAULTS[key] and run and all(is_own):
                yield f"{key} changes nothing: each strategy that is run has its own"
        yield from top_level_warning(chosen, concerned)

    def _not_run(
        self,
        config: Config,
        asked: Sequence[str],
        given: Mapping[str, Any],
        named: Mapping[str, Any],
    ) -> Iterator[str]:
        """Warn of what was assigned to a strategy that this command leaves out."""
        used = {
            one
            for name in config.members(asked) or config.strategies
            for one in config.lineage(name)
        }
        for name in (name for name in named if name not in used):
            for key in flattened(named[name]):
                yield f"strategies.{name}.{key[:80]} changes nothing: {name} is not being run"
        if asked and PORTFOLIO not in asked:
            for key in (key for key in given if key.endswith(".capital")):
                yield f"{key} changes nothing: the portfolio is not being run"
        inherits = any("model.recipe" in config.inherited.get(name, ()) for name in used)
        if self.preset and THRESHOLD not in used and not inherits:
            yield f"--preset {self.preset} is for {THRESHOLD}, which is not being run"


def _about_perpetuals(config: Config, shares_were_generated: bool) -> Iterator[str]:
    """Say where a strategy for perpetuals, or its share, may not be what the file seems to mean."""
    for name in PERPETUALS_ONLY:
        entry = config.strategies.get(name)
        if name in config.shipped:
            if shares_were_generated:
                yield (
                    "the shares of capital in the config file are those that `pennant init` wrote "
                    f"for spot, so those for perpetuals apply: a third each, with {name}. To keep "
                    f"them, add strategies.{name}.capital: 0"
                )
        elif entry and entry.enabled and not entry.like:
            keys, needs = flattened(entry.model_extra or {}), needs_perpetuals(name)
            # With no setting that the default rule could read, only the shipped one can be meant.
            if all(within(key, ["rule.options"]) for key in keys):
                raise PennantError(needs)
            if "rule.entry" not in keys:
                yield f"strategies.{name} has the {THRESHOLD} rule. The shipped {needs}"


def _take_strategy_settings(given: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Take each strategy's own settings out of the assignments, and leave its capital and so on."""
    named = {}
    entries = given.get("strategies")
    for name, entry in entries.items() if isinstance(entries, dict) else ():
        if isinstance(entry, dict):
            named[name] = {k: entry.pop(k) for k in [*entry] if k not in StrategyEntry.model_fields}
    return named
