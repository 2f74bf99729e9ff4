"""Makes `gymnasium.make("pennant:Trading-v0")` work, without ever importing Gymnasium.

Gymnasium expects `import pennant` to register the name, and that runs only once. So if Gymnasium is
not loaded by then, the name is registered as soon as it is.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def register_environment() -> None:
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _OnImport())


def _register(gymnasium: ModuleType | None) -> None:
    if gymnasium:
        # It checks its own actions and order of calls, and each wrapper would slow every step.
        maker = "pennant.challengers.agent.environment:make"
        gymnasium.register("Trading-v0", maker, order_enforce=False, disable_env_checker=True)


class _OnImport:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "gymnasium" or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            _register(module)

        loader.exec_module = execute_and_register
        return spec
