"""Notes on the weights and bids that came to nothing in a backtest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pennant.strategy.dropped import Dropped, Kind, sentence
from pennant.strategy.times import iso
from pennant.strategy.wording import counted


@dataclass
class _Cases:
    times: set[int] = field(default_factory=set)
    symbols: set[str] = field(default_factory=set)


class DroppedTally:
    def __init__(self) -> None:
        self._cases: dict[tuple[Kind, str], _Cases] = {}

    def add(self, dropped: Iterable[Dropped]) -> None:
        for one in dropped:
            cases = self._cases.setdefault((one.kind, one.cause), _Cases())
            cases.times.add(one.time)
            cases.symbols.add(one.symbol)

    def notes(self, strategy: str) -> Iterator[str]:
        for (kind, cause), cases in self._cases.items():
            yield (
                f"{sentence(kind, cause, cases.symbols)}. That was at "
                f"{counted(len(cases.times), 'bar')} of {strategy}, first at "
                f"{iso(min(cases.times))}."
            )
