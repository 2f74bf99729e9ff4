"""A script in a process of its own, for a test that is about how it ends and not how it starts."""

import os
import sys
from tempfile import TemporaryFile

from tests.warm_start import _Warm


def _run(script, words):
    sys.argv = ["-c", *words]
    exec(script, {})


def run_script(script, *words, **variables):
    """Gives its exit code, and all that it printed."""
    with TemporaryFile("w+") as log:
        environment = os.environ | variables
        process = _Warm(_run, (script, list(map(str, words))), environment, log.fileno())
        with process.stdin:
            code = process.wait()
        log.seek(0)
        return code, log.read()
