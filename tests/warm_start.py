"""Processes that are forked from one that has done the imports, which take a second each time.

They are real processes, with the folder, environment and output that a new one would have. They
are children of the fork server, though, and have its command line. A test of how a worker starts,
what it inherits or what it imports asks for the `cold_start` fixture; one of how a command or a
script does uses `subprocess`.
"""

import multiprocessing
import os
import sys
from collections import defaultdict
from functools import cache
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryFile

import psutil
import pytest

from pennant.service.cli import main
from pennant.service.config.secrets import environment_without_secrets
from pennant.service.workers import worker as workers_module
from pennant.service.workers.child import work
from pennant.service.workers.fork import ONE_THREAD, forking
from pennant.service.workers.process import Process

WITHOUT_SKLEARN = str(Path(__file__).parent / "service" / "without_sklearn")
_IMPORTS = ["pandas", "xgboost", "pennant.service.cli.serve", "pennant.service.serve", __name__]
workers = defaultdict(list)
"""By name, those that have been started."""


@cache
def fork_server():
    forkserver.set_forkserver_preload(_IMPORTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join([WITHOUT_SKLEARN, *sys.path]))
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


class _Warm:
    """The part of `Popen`'s interface that the product and the tests use."""

    def __init__(self, function, arguments, environment, output):
        theirs, ours = os.pipe()
        self.stdin = os.fdopen(ours, "wb")
        with Connection(theirs) as stdin, Connection(os.dup(output)) as stdout:
            started, starting = multiprocessing.Pipe()
            words = function, arguments, environment, stdin, stdout, starting
            self._process = fork_server().Process(target=_enter, args=words, daemon=True)
            with started:
                with starting:
                    self._process.start()
                self.pid = started.recv()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()
        self.stdin.close()


def _enter(function, arguments, environment, stdin, stdout, starting):
    os.setpgid(0, 0)
    os.environ.clear()
    os.environ.update(environment)
    for source, target in ((stdin, 0), (stdout, 1), (stdout, 2)):
        os.dup2(source.fileno(), target)
    starting.send(os.getpid())  # A signal to its group will now reach it.
    function(*arguments)


def _work(niceness, line):
    work(niceness, line.fileno())


def _command(words, warm_workers):
    with forking():  # It is safe only now, before there is any thread.
        spares = [Process("spare", niceness=5) for _ in range(warm_workers)]
    workers_module.Process = lambda *terms: spares.pop() if spares else Process(*terms)
    sys.argv = ["pennant", *words]
    sys.exit(main())


def _script(source, words):
    sys.argv = ["-c", *words]
    exec(source, {})


def worker(name, niceness, line):
    """Stands in for the product's `_spawn`."""
    with Connection(os.dup(line)) as theirs:
        child = _Warm(_work, (niceness, theirs), environment_without_secrets() | ONE_THREAD, 2)
    workers[name].append(psutil.Process(child.pid))
    return child


def call(function, *arguments, log=sys.__stderr__, **variables):
    """`function(*arguments)`, writing to the open file `log`, with more in its environment."""
    return _Warm(function, arguments, os.environ | variables, log.fileno())


def command(words, log, warm_workers=0):
    """`pennant words...`. So many of its workers are forked in advance, and the rest start cold."""
    return call(_command, words, warm_workers, log=log)


def run_script(source, *words, **variables):
    """`python -c source words...`. Gives its exit code, and all that it printed."""
    with TemporaryFile("w+") as log:
        process = call(_script, source, list(map(str, words)), log=log, **variables)
        with process.stdin:
            code = process.wait()
        log.seek(0)
        return code, log.read()
