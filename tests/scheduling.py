"""How `make test` shares the tests among its workers."""

from xdist.scheduler import LoadScopeScheduling

PAGE = "tests/service/page/"
WAITING = (
    "tests/service/live/test_runaway_plugins.py",
    "tests/service/live/test_commands.py",
    "tests/service/test_check.py",
    "tests/service/test_patience.py",
)
"""These mostly wait on the real clock. One worker takes them all, so that the rest keep working."""
SLOW = (
    PAGE,
    WAITING,
    "tests/service/live/",
    "tests/service/",
    "tests/doors/",
    "tests/following/",
    "",
)
"""These go first, so that no core is idle at the end while one slow file finishes."""


class ByFile(LoadScopeScheduling):
    """One worker runs a whole file, so what its tests share is made once. So is the browser."""

    def _split_scope(self, nodeid):
        shared = (str(files) for files in (PAGE, WAITING) if nodeid.startswith(files))
        return next(shared, nodeid.partition("::")[0])


def turn_of(test):
    return next(turn for turn, folder in enumerate(SLOW) if test.nodeid.startswith(folder))
