"""What every plug-in is made of, how one is created from the settings, and how it is called."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from typing import Any, ClassVar, TypeVar

from pydantic import ConfigDict, ValidationError, model_validator

from pennant.strategy.errors import PennantError
from pennant.strategy.forecast_settings import ModelSettings
from pennant.strategy.settings import RuleSettings, Settings
from pennant.strategy.settings_model import SettingsModel


class Plugin(SettingsModel):
    """A part of a strategy, whose fields are its options.

    It is frozen, since what it says must follow from what it sees.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    reads: ClassVar[tuple[str, ...]] = ()
    """The keys or sections of the strategy's settings that it reads, besides its options."""
    written_under: ClassVar[str] = ""
    """For a built-in part whose options stand straight under a section, as `rule.apex` does: that
    section. Any other part's are under `options`."""

    @classmethod
    def written_options(cls, settings: Settings) -> dict[str, Any]:
        """The options that these settings give it straight under its section."""
        section = getattr(settings, cls.written_under) if cls.written_under else {}
        given = section if isinstance(section, dict) else section.model_extra
        return {name: value for name, value in given.items() if name in cls.model_fields}

    @property
    def unused_options(self) -> tuple[str, ...]:
        """The options that change nothing in this form of it."""
        return ()

    @property
    def built_in(self) -> bool:
        return type(self).__module__.startswith(("pennant.strategy.", "pennant.service."))

    @model_validator(mode="before")
    @classmethod
    def _read_written_defaults(cls, options: Any) -> Any:
        """So that `hold: Duration = "4h"` means what it would in the config file."""
        written = {n: f.default for n, f in cls.model_fields.items() if isinstance(f.default, str)}
        return written | options if isinstance(options, dict) else options


class BarReader(Plugin):
    """Its `lookback` is how many bars before this one it needs: 100, unless it says otherwise.

    That may be an option, a property, or a method that takes the settings.
    """

    def bars_back(self, settings: Settings) -> int:
        lookback = getattr(self, "lookback", 100)
        bars = lookback(settings) if callable(lookback) else lookback
        if not (bars >= 0 and bars == int(bars)):
            raise PennantError(f"lookback must be a whole number of bars, not {bars!r}")
        return int(bars)


class PluginError(PennantError):
    """A user's code raised, hung, or gave back something that cannot be used."""


class Hung(PluginError):
    """A user's code did not answer in time."""


class UnknownOption(PennantError):
    """A part was given an option that it does not have."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


P = TypeVar("P", bound=Plugin)
T = TypeVar("T")


def create(
    kind: type[P],
    built_in: Mapping[str, type[P]],
    settings: Settings,
    key: str,
    name: str,
    options: Mapping[str, Any],
) -> P:
    """The plug-in that the setting `key` names, with its options checked."""
    found: Any = settings.code[name].load() if name in settings.code else built_in.get(name)
    what, place = kind.__name__.lower(), f"{key.partition('.')[0]}.options."
    if name in built_in and name in settings.code:
        raise PennantError(f"plugins.{name} has the name of a built-in {what}; choose another")
    if found is None:
        guess = get_close_matches(name, [*built_in, *settings.code], 1)
        known = f"did you mean {guess[0]}?" if guess else f"try {', '.join(built_in) or 'your own'}"
        raise PennantError(
            f"{key} names {name[:40]!r}, which is no built-in {what} and is not under plugins in "
            f"the config file; {known}"
        )
    if isinstance(found, kind):  # A program made it already.
        if not options:
            return found
        made: Plugin = found
        options = {**made.model_dump(), **options}
        found = type(made)
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise PennantError(
            f"{key} names {name}, which must be a subclass of pennant.{kind.__name__}"
        )
    if found.written_under and name in built_in and options:
        own = ", ".join(f"{found.written_under}.{one}" for one in found.model_fields)
        wrong = place + next(iter(options))[:60]
        raise UnknownOption(f"the {what} {name} has no {wrong}; its options are {own}", wrong)
    try:
        return found.model_validate(found.written_options(settings) | dict(options))
    except ValidationError as error:
        problem = error.errors()[0]
        option = ".".join(map(str, problem["loc"]))[:60]
        message = problem["msg"].replace("Input should", "must", 1).removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            known = ", ".join(found.model_fields) or "it has none"
            raise UnknownOption(
                f"the {what} {name}: {option} is not one of its options: {known}", place + option
            ) from None
        if problem["type"] == "missing":
            message = "has no default, so it needs a value among the options"
        raise PennantError(f"the {what} {name}: {option} {message}".replace("  ", " ")) from None
    except TypeError as error:  # An abstract method was left out.
        raise PennantError(f"the {what} {name} is not complete: {error}") from None


@contextmanager
def blamed(who: str) -> Iterator[None]:
    """Turn whatever a user's code raises into a `PluginError`.

    `KeyboardInterrupt` passes, as it may be a real Ctrl-C. Only a thread or a process that never
    gets one can tell, so those that run plug-ins turn it into an error themselves.
    """
    try:
        yield
    except (PluginError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise failure_of(who, error) from error


def failure_of(who: str, error: BaseException) -> PluginError:
    """One line that says what a user's code raised, and where."""
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("pennant", "contextlib")
    ]
    # The deepest line of the user's own file, and not of a library that it called.
    own = [f" ({file}, line {line})" for file, line in lines if file == lines[0][0]]
    place = own[-1] if own else ""
    cause = str(error) if isinstance(error, PennantError) else f"{type(error).__name__}: {error}"
    if isinstance(error, AttributeError) and isinstance(error.obj, RuleSettings | ModelSettings):
        cause = f"{error.name} is not in its settings; make it an option, a field of its class"
    return PluginError(f"{who} failed{place}: {' '.join(cause.split()).removesuffix(':')[:300]}")


class Caller:
    """Runs a user's code. Whoever has a clock overrides `run`, to give up on a call that hangs."""

    def ask(self, plugin: Plugin, question: Callable[[], T]) -> T:
        if plugin.built_in:
            return question()
        who = type(plugin).__name__

        def answer() -> T:
            with blamed(who):
                return question()

        return self.run(who, answer, id(plugin))

    def run(self, who: str, work: Callable[[], T], instance: int = 0) -> T:
        """`instance` tells apart plug-ins of one name, such as two strategies' rules."""
        return work()


@dataclass(frozen=True)
class Training:
    """What a plug-in learned ahead of the run, and keeps outside its code and options."""

    until: str | date
    """The end of the data that it was fitted or chosen on. A run from earlier is in-sample."""
    digest: str = ""
    """Changes whenever the saved model does, so that no old journal or search is resumed."""


class Adviser(BarReader):
    uses_forecasts: ClassVar[bool] = False
    """Whether it reads `max_up`, `max_drop` or `sigma`. If nothing does, no model is fitted."""

    def training(self) -> Training | None:
        return None
