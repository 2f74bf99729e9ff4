"""Where the page's files are."""

from importlib.resources import files
from pathlib import Path

HOME = Path(__file__).parent
STATIC = HOME / "static"
PLOTLY = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
