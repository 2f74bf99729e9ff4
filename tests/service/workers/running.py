"""Finding the child processes that the code under test has started."""

from contextlib import suppress

import psutil

from tests import warm_start


def workers_named(name, parent=None):
    found = [] if parent else [one for one in warm_start.workers[name] if one.is_running()]
    for child in (parent or psutil.Process()).children():
        with suppress(psutil.NoSuchProcess):
            if child.cmdline()[3:5] == ["pennant.service.workers.child", name]:
                found.append(child)
    return found


def process_of(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid)
