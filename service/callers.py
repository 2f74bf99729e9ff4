"""Advice in the caller's terms.

Every message is written once, for the command line. Each other way in rewords the options that
choose what to run: `--set`, `--symbols`, `--strategy` and `--data`. A whole command in backticks,
and the options of `pennant import`, are for the command line wherever they are read.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pennant.strategy.errors import PennantError

_OPTION = re.compile(
    r"`[^`]*`"
    r"|add(?P<settings>(?: --set [\w.]+=[\w.]*\w)+)"
    r"|(?P<option>(?:another )?--(?:symbols|strategy|data))(?![\w-])"
    r"(?: (?P<value>[A-Z0-9][A-Z0-9.,]*[A-Z0-9]|portfolio|trend|dip|threshold)\b)?"
)


@dataclass(frozen=True)
class Caller:
    settings: Callable[[dict[str, str]], str]
    """What it does in place of `add --set key=value`."""
    named: Mapping[str, str]
    """Its name for each option. One that is left out stays as it is."""
    given: Mapping[str, str]
    """The same with a value, which takes the place of the braces."""

    def reword(self, message: str) -> str:
        return _OPTION.sub(self._own, message)

    @contextmanager
    def rewording(self) -> Iterator[None]:
        """Reword any refusal that is raised inside. It can decorate a function."""
        try:
            yield
        except PennantError as error:
            error.args = (self.reword(str(error)),)
            raise

    def _own(self, found: re.Match[str]) -> str:
        if found["settings"]:
            return self.settings(dict(re.findall(r"(\S+)=(\S+)", found["settings"])))
        if found["value"] and found["option"] in self.given:
            return self.given[found["option"]].format(found["value"])
        return found[0] if found["value"] else self.named.get(found["option"], found[0])


_ANOTHER = {"another --strategy": "another strategy"}

PYTHON = Caller(
    lambda values: f"pass settings={values!r}",
    _ANOTHER
    | {"--symbols": "symbols=", "--strategy": "strategy="}
    | {"--data": "open_store(folder)", "another --data": "another"},
    {"--symbols": "symbols={!r}", "--strategy": "strategy={!r}"},
)
PYTHON_TABLE = replace(PYTHON, settings=lambda values: f"pass bar={values['data.bar']!r}")
"""For `Data.bars` and `Data.prices`, whose only setting is the bar."""
HTTP = Caller(
    lambda values: f'POST it with "overrides": {json.dumps(values)}',
    _ANOTHER | {"--symbols": "the symbols parameter", "--strategy": "the strategy parameter"},
    {"--symbols": "symbols={}", "--strategy": "strategy={}"},
)
PAGE = Caller(
    lambda values: f"write {' and '.join(map('='.join, values.items()))} under “Any other setting”",
    _ANOTHER | {"--symbols": "the choice of coins", "--strategy": "the choice of strategies"},
    {"--symbols": "the coins {}", "--strategy": "the strategy {}"},
)
