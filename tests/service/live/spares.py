"""A warm command whose workers are warm too. Each would otherwise import the libraries anew."""

import os

from pennant.service.workers import worker
from pennant.service.workers.fork import forking
from pennant.service.workers.process import Process
from tests import warm_start

_NICENESS = 5


def command(words, log, count):
    """As `warm_start.command`. The first `count` workers are real processes, forked in advance."""
    return warm_start._Warm(_run, (words, count), dict(os.environ), log.fileno())


def _run(words, count):
    with forking():  # It is safe only now, before there is any thread.
        spares = [Process("spare", _NICENESS) for _ in range(count)]
    worker.Process = lambda *terms: spares.pop() if spares else Process(*terms)
    warm_start._command(words)
