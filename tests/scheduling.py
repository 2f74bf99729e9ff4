"""How `make test` shares the tests among its workers."""

from xdist.scheduler import LoadScopeScheduling

PAGE = "tests/service/page/"
SLOW = (PAGE, "tests/service/live/", "tests/doors/", "tests/service/", "tests/following/", "")
"""The order of the folders. Those whose tests often wait alternate with those that only compute,
and the quick ones go last, so that no core is idle."""


class ByFile(LoadScopeScheduling):
    """One worker runs a whole file, so what its tests share is made once. So is the browser."""

    def _split_scope(self, nodeid):
        return PAGE if nodeid.startswith(PAGE) else nodeid.partition("::")[0]


def turn_of(test):
    return next(turn for turn, folder in enumerate(SLOW) if test.nodeid.startswith(folder))
