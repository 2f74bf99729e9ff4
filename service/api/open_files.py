"""How the process's limit on open files is shared between clients and the service itself."""

import resource
from dataclasses import dataclass

from pennant.service.config.server import ServerSettings
from pennant.strategy.errors import PennantError

_OWN_FILES = 256
"""For the journal, the store, the feed, webhooks and worker processes."""
_PER_CONNECTION = 2
"""Its socket, and the file or database that its reply is read from. A stream has only a socket."""
_LEAST_CONNECTIONS, _MOST_CONNECTIONS = 100, 1000


@dataclass(frozen=True)
class Allowance:
    files: int
    """The limit in force."""
    streams: int
    connections: int
    """Those that are not streams."""


def share_open_files(settings: ServerSettings) -> Allowance:
    """Raise the limit as far as is useful and allowed, and fit the clients into what is spare."""
    jobs = _PER_CONNECTION * (settings.max_queued + 1) + settings.kept_jobs
    files = _OWN_FILES + jobs + settings.max_streams + _PER_CONNECTION * _MOST_CONNECTIONS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < files:
        files = files if hard == resource.RLIM_INFINITY else min(files, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    spare = files - min(_OWN_FILES, files // 2) - jobs
    if spare < 32:
        raise PennantError(
            f"this process may open only {files} files, which leaves none for clients; raise "
            "`ulimit -n`, or lower server.max_queued and server.kept_jobs"
        )
    streams = min(
        settings.max_streams, spare - _PER_CONNECTION * min(_LEAST_CONNECTIONS, spare // 4)
    )
    return Allowance(files, streams, (spare - streams) // _PER_CONNECTION)
