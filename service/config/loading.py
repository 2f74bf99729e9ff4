"""Defaults, then the file, then a preset, then the command line: one checked `Config`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pennant.service.config.code import FileCode, find_code
from pennant.service.config.keys import changed, checked, merged
from pennant.service.config.schema import Config
from pennant.service.config.yaml_text import parse_yaml, read_yaml
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import PRESETS, Settings

DEFAULT_FILE = Path("config.yaml")


@dataclass(frozen=True)
class ConfigSource:
    """Where the settings come from, kept so that a running service can read them again."""

    file: Path | None = None
    """None reads `config.yaml` in the working folder, if there is one."""
    preset: str | None = None
    assignments: tuple[str, ...] = ()
    """Each is `key=value`."""
    strategies: tuple[str, ...] = ()
    """Those that a command was told to run. An assignment beats their own settings too."""
    live: bool = False
    """People may follow these signals, so a preset does not turn the guard off."""

    @property
    def path(self) -> Path:
        return self.file or DEFAULT_FILE

    def load(self, *changes: Mapping[str, Any]) -> Config:
        """`changes` count as further assignments."""
        values = merged({}, read_yaml(self.path)) if self.file or self.path.exists() else {}
        if self.preset:
            preset = PRESETS[self.preset]
            values = changed(
                values, {k: v for k, v in preset.items() if k != "guard" or not self.live}
            )
        assigned: dict[str, Any] = {}
        for assignment in self.assignments:
            key, equals, text = assignment.partition("=")
            if not equals:
                raise PennantError(f"--set needs key=value, like costs.fee=0.001: {assignment!r}")
            assigned = merged(assigned, {key.strip(): parse_yaml(text, f"--set {key}")})
        for more in changes:
            assigned = changed(assigned, more)
        own = {
            name: assigned.pop(name)
            for name in Settings.model_fields
            if name in assigned and self.strategies
        }
        values = changed(values, assigned)
        if self.preset == "spo" and not values.get("symbols"):
            values["symbols"] = ["ETHUSDT"]
        config = checked(Config, values)
        if own:
            values |= config.model_dump(include={"strategies"})
            for name in config.members(self.strategies):
                named = assigned.get("strategies", {}).get(name) or {}
                values["strategies"][name] = changed(
                    changed(values["strategies"][name], own), named
                )
            config = checked(Config, values)
        code = {
            name: find_code(name, where, self.path.parent) for name, where in config.plugins.items()
        }
        # A copy of these settings may be saved in another folder.
        files = {
            n: f"{one.path}:{one.attribute}" for n, one in code.items() if isinstance(one, FileCode)
        }
        return config.model_copy(update={"plugins": config.plugins | files}).with_code(code)
