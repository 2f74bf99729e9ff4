"""A virtual environment for each peer."""

import sys
from pathlib import Path

from benchmarks.measure import run

PEERS = {
    # These are its `freqai` extra, but for `xgboost`, which brings a CUDA library.
    "freqtrade": "freqtrade==2026.9 datasieve lightgbm scikit-learn tensorboard xgboost-cpu",
    "nautilus": "nautilus_trader==1.221.0",
    "vectorbt": "vectorbt[rust]==1.2.0 pyarrow",
}


def environment(peers: Path, name: str) -> Path:
    """Its folder. It is installed once."""
    folder, packages = peers / name, PEERS[name]
    receipt = folder / "installed"
    if not receipt.exists() or receipt.read_text().strip() != packages:
        install(folder, *packages.split())
        receipt.write_text(packages)
    return folder


def install(folder: Path, *words: object) -> None:
    print(f"Installing into {folder}", file=sys.stderr)
    run(sys.executable, "-m", "venv", "--clear", folder)
    run(folder / "bin" / "python", "-m", "pip", "install", *words)
