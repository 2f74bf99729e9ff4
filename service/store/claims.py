"""Who is using which symbols, so that nothing is deleted from under a command that is running."""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from pennant.service.drafts import draft, sweep
from pennant.service.store.parts import LATEST

_SUFFIX = ".claim"


class Claim(NamedTuple):
    holder: str
    """As a message would name it."""
    symbols: Sequence[str]
    """Empty means all."""
    history_until: int
    """It counts on the past before this staying as it is. Zero for the live service."""

    def holds(self, symbol: str | None) -> bool:
        return not symbol or not self.symbols or symbol in self.symbols


@contextmanager
def claiming(root: Path, claim: Claim) -> Iterator[None]:
    """Hold a claim until the block or the process ends. A read-only folder gets none."""
    with ExitStack() as held:
        # A deletion that has begun must finish first, but the live service waits for nobody.
        with suppress(OSError), _turn(root) if claim.history_until else nullcontext():
            sweep(root, _SUFFIX)
            held.enter_context(draft(root, _SUFFIX)).write_text(json.dumps(claim))
        yield


@contextmanager
def standing_claims(root: Path) -> Iterator[list[Claim]]:
    """Give the claims that are held. No new claim on the past is made until the block ends."""
    with _turn(root):
        claims = []
        for path in sweep(root, _SUFFIX):
            try:
                claims.append(Claim(*json.loads(path.read_text())))
            except FileNotFoundError:
                continue
            except ValueError:  # It is still being written, or the disk was full.
                claims.append(Claim("another command", (), LATEST))
        yield claims


@contextmanager
def _turn(root: Path) -> Iterator[None]:
    folder = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
