"""Market files as people have them, into the store.

sources → tables → layouts → rows → scratch → ticks, candles or side rows → store → suspects
"""

from pennant.service.importing.importer import import_paths
from pennant.service.importing.options import Options
from pennant.service.importing.report import Report

__all__ = ["Options", "Report", "import_paths"]
