"""The docstrings of models' fields, which describe them in the config file and the API.

They are read when they are first asked for. Pydantic would read them as each model is defined,
which doubles the time that the package takes to import.
"""

import ast
import inspect
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """What each field of a model is for. The text is empty where nothing says."""
    written = _docstrings(model)
    fields = model.model_fields.items()
    return {name: field.description or written.get(name, "") for name, field in fields}


def describe_fields(schema: dict[str, Any], kind: type) -> None:
    """Add the fields' docstrings to a class's JSON schema. It is a `json_schema_extra`."""
    for name, text in _docstrings(kind).items():
        schema["properties"].get(name, {}).setdefault("description", text)


def _docstrings(kind: type) -> dict[str, str]:
    found: dict[str, str] = {}
    for base in reversed(kind.__mro__[:-1]):
        if base is not BaseModel:
            found |= _by_class(inspect.getmodule(base)).get(base.__qualname__, {})
    return found


@cache
def _by_class(module: Any) -> dict[str, dict[str, str]]:
    """Those of the classes at a module's top level."""
    found: dict[str, dict[str, str]] = {}
    with suppress(OSError, TypeError, SyntaxError):  # A user's file may be gone, or half edited.
        for node in ast.parse(inspect.getsource(module)).body:
            if isinstance(node, ast.ClassDef):
                for pair in pairwise(node.body):
                    match pair:
                        case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                            found.setdefault(node.name, {})[name] = inspect.cleandoc(text)
    return found
