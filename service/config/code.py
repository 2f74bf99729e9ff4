"""Users' code: from a Python file, from an installed package, or handed over by a program."""

import sys
from dataclasses import dataclass, field
from hashlib import sha256
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from uuid import uuid4

from pennant.service.config.code_digest import file_digest, module_digest
from pennant.strategy.errors import PennantError

ENTRY_POINTS = "pennant.plugins"
MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class FileCode:
    """It carries its source, so a worker needs no shared disk and a later edit changes no run."""

    path: str
    attribute: str
    source: bytes = field(repr=False)
    digest: str
    portable = True

    def load(self) -> object:
        return _attribute(self._module(), self.attribute, self.path)

    def _module(self) -> ModuleType:
        from pennant.strategy.plugins.plugin import blamed

        # Under a name of its own: a user's file may well be called strategy.py or random.py.
        name = f"pennant_plugin_{sha256(self.path.encode() + self.source).hexdigest()[:16]}"
        if name not in sys.modules:
            sys.modules[name] = module = ModuleType(name)
            module.__file__ = self.path
            _look_beside(Path(self.path))
            try:
                with blamed(f"loading {self.path}"):
                    exec(compile(self.source, self.path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


@dataclass(frozen=True)
class InstalledCode:
    module: str
    attribute: str
    digest: str
    portable = True

    def load(self) -> object:
        from pennant.strategy.plugins.plugin import blamed

        with blamed(f"importing {self.module}"):
            return _attribute(import_module(self.module), self.attribute, self.module)


@dataclass(frozen=True)
class GivenCode:
    """A class from a notebook, say. It runs in this process alone."""

    value: object
    portable = False
    digest: str = field(default_factory=lambda: uuid4().hex)
    """It may depend on any variable of the program, so no earlier forecast can be trusted."""

    def load(self) -> object:
        return self.value


def find_code(name: str, where: str, folder: Path) -> FileCode | InstalledCode:
    """`where` is `file.py:Class`, from `folder`; `module:Class`; or an entry point's name."""
    place, colon, attribute = where.rpartition(":")
    if not colon and not where.endswith(".py"):
        for point in entry_points(group=ENTRY_POINTS, name=where):
            place, attribute = point.module, point.attr
    if not place or not attribute:
        raise PennantError(
            f"plugins.{name} must be like my_rule.py:MyRule or lightgbm:LGBMRegressor, or the name "
            f"of an entry point in the group {ENTRY_POINTS}; {where[:60]!r} is none of these"
        )
    if place.endswith(".py"):
        path = (folder / Path(place).expanduser()).resolve()
        try:
            with path.open("rb") as file:
                source = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise PennantError(f"plugins.{name}: cannot read {path}: {error.strerror}") from None
        if len(source) > MAX_BYTES:
            raise PennantError(f"plugins.{name}: {path} is over 1 MB; install it as a package")
        _look_beside(path)
        return FileCode(str(path), attribute, source, file_digest(attribute, source))
    top = place.partition(".")[0]
    if not top.isidentifier() or find_spec(top) is None:
        raise PennantError(
            f"plugins.{name}: {top[:60]} is not installed in Pennant's environment; install it, "
            "or name a file that ends in .py"
        )
    return InstalledCode(place, attribute, module_digest(f"{place}:{attribute}", top))


def _look_beside(path: Path) -> None:
    """A file may import its neighbours. They come last, so that none can hide a library."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    invalidate_caches()


def _attribute(module: ModuleType, name: str, place: str) -> object:
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise PennantError(f"{place} has nothing called {name[:60]}; check plugins") from None
