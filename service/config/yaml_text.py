"""YAML as people type it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import yaml

from pennant.strategy.errors import PennantError

MAX_BYTES = 256 * 1024
_LOSS_LIMIT = "risk.max_drawdown"
"""Only the word null turns it off. Left blank, it is empty text, which the setting refuses."""


class _Loader(yaml.SafeLoader):
    """Leaves every value as text for its setting's own type to read, and refuses repeated keys.

    YAML's own guesses are traps here: `010` is eight, `1:30` is ninety, and `1e-3` is text.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        # An alias can blow a few lines up into gigabytes, and a tag brings the guesses back.
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent) or event.tag:
            problem = "aliases (*) and tags (!) are not read; write the value out, or quote it"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen: dict[str, int] = {}
        for key, value in node.value:
            inner = value.value if isinstance(value, yaml.MappingNode) else []
            # `costs.fee` and `fee` under `costs` are one key.
            names = {str(key.value): (key, value)}
            names |= {f"{key.value}.{name.value}": (name, one) for name, one in inner}
            for name, (place, given) in names.items():
                if name == _LOSS_LIMIT and given.value == "":
                    given.tag = self.DEFAULT_SCALAR_TAG
                if name in seen:
                    problem = f"{name} is set twice, here and on line {seen[name]}; keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)
                seen[name] = place.start_mark.line + 1
        return super().construct_mapping(node, deep)


def parse_assignment(key: str, text: str) -> dict[str, Any]:
    """Read `--set key=text` as the same key and value would be read in a file."""
    with _explained(f"--set {key}"):
        blank = yaml.ScalarNode("tag:yaml.org,2002:null", "")
        name = yaml.ScalarNode(_Loader.DEFAULT_SCALAR_TAG, key, (loader := _Loader("")).get_mark())
        pair = name, yaml.compose(text, _Loader) or blank
        node = yaml.MappingNode(_Loader.DEFAULT_MAPPING_TAG, [pair])
        return loader.construct_mapping(node, deep=True)


@contextmanager
def _explained(origin: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "; use spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise PennantError(f"{origin}{line}: {error.problem}{advice}") from None
    except yaml.YAMLError:
        raise PennantError(f"{origin} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise PennantError(f"{origin} is nested too deeply to be settings") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PennantError(
            f"cannot read {path}: {error.strerror}; `pennant init` writes a config file"
        ) from None
    if len(content) > MAX_BYTES:
        raise PennantError(f"{path} is over the limit of {MAX_BYTES // 1024} KB for a config file")
    # Settings pasted from a web page come with no-break spaces.
    with _explained(str(path)):
        values = yaml.load(content.replace("\xa0".encode(), b" "), _Loader)
    if not isinstance(values, dict | None):
        raise PennantError(f"{path} must hold `key: value` lines, with a space after each colon")
    return values or {}
