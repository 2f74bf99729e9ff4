import ast
import re
from pathlib import Path

SOURCES = sorted((Path(__file__).parents[1] / "strategy").rglob("*.py"))
OUTSIDE = {"service", "time", "asyncio", "os", "io", "pathlib", "shutil", "subprocess", "tempfile"}
OUTSIDE |= {"sqlite3", "duckdb", "pyarrow", "socket", "http", "urllib", "httpx", "websockets"}


def test_the_strategy_reaches_no_service_clock_disk_or_network():
    assert SOURCES
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or alias.name for alias in node.names]
                assert not OUTSIDE & {name.split(".")[0] for name in names}, path
            if isinstance(node, ast.Call):
                assert not re.fullmatch(r"open|.*\.(now|utcnow|today)", ast.unparse(node.func)), (
                    path
                )
