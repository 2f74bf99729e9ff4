"""The backtest view as one file that opens from disk, with no server and no network."""

import json
import re
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from string import Template

from pennant.service.drafts import saving
from pennant.service.page import HOME, PLOTLY, STATIC
from pennant.strategy.errors import PennantError
from pennant.strategy.results.result import Result

_IMPORT = re.compile(r'from "\./([\w-]+\.js)"')


def write_report(results: Sequence[Result], path: Path) -> None:
    page = Template(_text(HOME / "report.html")).substitute(
        icon=_data_url("image/svg+xml", _text(STATIC / "icon.svg")),
        styles="".join(_text(STATIC / name) for name in ("base.css", "result.css")),
        modules=json.dumps({"imports": _modules("report.js")}),
        plotly=_text(PLOTLY),
        # With no `<`, nothing in the data can close the element that holds it.
        result=f"[{','.join(one.model_dump_json() for one in results)}]".replace("<", "\\u003c"),
    )
    try:
        with saving(path) as file:
            file.write(page.encode())
    except OSError as error:
        raise PennantError(
            f"cannot write the report to {path}: {error.strerror}; "
            "name a file in a folder that exists and is writable"
        ) from None


def _modules(name: str) -> dict[str, str]:
    """An import map of a script and all that it imports. A data URL has no `./` to start from."""
    source = _text(STATIC / name)
    modules = {name: _data_url("text/javascript", _IMPORT.sub(r'from "\1"', source))}
    for imported in _IMPORT.findall(source):
        modules |= _modules(imported)
    return modules


def _data_url(kind: str, text: str) -> str:
    return f"data:{kind};base64,{b64encode(text.encode()).decode()}"


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")
