"""What a round has to tell a person."""

from collections.abc import Iterable


class Notes:
    """Sentences in the order in which they came, each once."""

    def __init__(self, first: Iterable[str] = ()) -> None:
        self._is_urgent = dict.fromkeys(first, False)

    def add(self, note: str, urgent: bool = False) -> None:
        self._is_urgent[note] = urgent or self._is_urgent.get(note, False)

    @property
    def all(self) -> list[str]:
        return list(self._is_urgent)

    @property
    def urgent(self) -> list[str]:
        return [note for note, is_urgent in self._is_urgent.items() if is_urgent]
