"""Market files as people have them, into the store.

sources → tables → layouts → rows → scratch → ticks, candles or side rows → store → suspects
"""

from service.importing.importer import import_paths
from service.importing.options import Options
from service.importing.report import Report

__all__ = ["Options", "Report", "import_paths"]
