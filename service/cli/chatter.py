"""What a plug-in or its library prints must not land in a command's output."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout


@contextmanager
def chatter_to_stderr() -> Iterator[None]:
    """Compiled code, such as LightGBM's, writes to the descriptor itself."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
