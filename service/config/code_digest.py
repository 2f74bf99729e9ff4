"""A name for a user's code that changes whenever it, or anything that it imports, does."""

import ast
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

_STARTED = time.time()
_AS_IMPORTED: dict[str, bytes] = {}


def file_digest(attribute: str, source: bytes) -> str:
    seen: set[str] = set()
    imported = (part for top in _imports(source) for part in _contents(top, seen))
    return sha256(b"".join([attribute.encode(), source, *imported])).hexdigest()


def module_digest(name: str, top: str) -> str:
    return sha256(b"".join([name.encode(), *_contents(top, set(), named=True)])).hexdigest()


def _contents(top: str, seen: set[str], named: bool = False) -> Iterator[bytes]:
    """A library that is only imported is known by when it was installed, which is quicker."""
    if top in seen or top in sys.stdlib_module_names or top == "__main__":
        return
    if top == "pennant" and not named:
        return
    seen.add(top)
    if (spec := find_spec(top)) is None:
        return
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    origin = [path for path in [Path(spec.origin or "")] if path.is_file()]
    places = {part for path in (*folders, *origin) for part in path.parts}
    installed = not places.isdisjoint({"site-packages", "dist-packages"})
    if installed and not named:
        yield repr([(top, path.stat().st_mtime_ns) for path in origin]).encode()
        return
    files = [path for folder in folders for path in sorted(folder.rglob("*.py"))] or origin
    sources = [path.read_bytes() for path in files]
    yield (digest := sha256(b"".join(sources)).digest())
    if top not in sys.modules:
        _AS_IMPORTED[top] = digest
    elif _AS_IMPORTED.get(top) != digest and any(f.stat().st_mtime > _STARTED for f in files):
        yield uuid4().bytes  # What is in memory may not be what is on disk.
    for source in () if installed else sources:
        for other in _imports(source):
            yield from _contents(other, seen)


def _imports(source: bytes) -> list[str]:
    names: list[str] = []
    with suppress(SyntaxError, ValueError):  # Loading it will say so, with the line.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return sorted({name.partition(".")[0] for name in names})
