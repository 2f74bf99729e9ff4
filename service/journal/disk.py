"""Room on the disk: the check that stops buys early, and a reserve where a sell can be noted."""

import io
import os
import shutil
from contextlib import suppress
from pathlib import Path

from pennant.service.schemas import Event
from pennant.strategy.plugins.checks import SERVICE, Check, check

LEAST_FREE_MB = 100
_RESERVE_BYTES = 4 * 2**20
_NOTE_BYTES = 2**17


def disk_check(root: Path) -> Check:
    try:
        free = shutil.disk_usage(root).free // 10**6
    except OSError:  # The folder is gone, or its disk is. Exits must go on.
        free = None
    detail = "Megabytes free for the data folder"
    return check(
        "disk", free, "at least", LEAST_FREE_MB, detail, "free disk space", "MB", source=SERVICE
    )


class Reserve:
    """A file to give up when the disk fills, and a note for when even that does not help.

    The note overwrites the start of a file that is already open, so it needs neither space nor
    another file descriptor.
    """

    def __init__(self, path: Path, note: int) -> None:
        self._path, self._note = path, note

    @property
    def whole(self) -> bool:
        try:
            return self._path.stat().st_size == _RESERVE_BYTES
        except OSError:
            return False

    def make(self) -> None:
        """If it is missing and there is plenty of room: it must not take the journal's last."""
        if self.whole or not disk_check(self._path.parent).passed:
            return
        try:
            if lacking := max(0, _NOTE_BYTES - os.fstat(self._note).st_size):
                os.pwrite(self._note, b"\n" * lacking, _NOTE_BYTES - lacking)
            self._path.write_bytes(os.urandom(_RESERVE_BYTES))  # Random: it cannot be squeezed.
        except OSError:
            self.give_up()

    def give_up(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def note(self, events: list[tuple[str, Event]]) -> None:
        lines = "".join(f"{name} {event.model_dump_json()}\n" for name, event in events)
        with suppress(OSError):
            os.pwrite(self._note, f"{lines}\n".encode()[:_NOTE_BYTES], 0)

    def sync(self) -> None:
        with suppress(OSError):
            os.fsync(self._note)

    def noted(self) -> list[tuple[str, Event]]:
        """The last events that were published while the journal could not be written."""
        events = []
        with suppress(OSError, ValueError):  # They end at the first line that is not one.
            for line in io.BytesIO(os.pread(self._note, _NOTE_BYTES, 0)):
                name, _, body = line.partition(b" ")
                events.append((name.decode(), Event.model_validate_json(body)))
        return events
