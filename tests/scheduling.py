"""How `make test` shares the tests among its workers."""

from xdist.scheduler import LoadScopeScheduling

PAGE = "tests/service/page/"
SLOW = (PAGE, "tests/service/live/", "tests/service/", "tests/doors/", "tests/following/", "")
"""These go first, so that no core is idle at the end while one slow file finishes."""


class ByFile(LoadScopeScheduling):
    """One worker runs a whole file, so what its tests share is made once. So is the browser."""

    def _split_scope(self, nodeid):
        return PAGE if nodeid.startswith(PAGE) else nodeid.partition("::")[0]


def turn_of(test):
    return next(turn for turn, folder in enumerate(SLOW) if test.nodeid.startswith(folder))
