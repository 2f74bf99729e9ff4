"""The live page and the backtest report, and where their files are."""

from importlib.resources import files
from pathlib import Path

HOME = Path(__file__).parent
STATIC = HOME / "static"
PLOTLY = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
