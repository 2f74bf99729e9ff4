"""What no market file needs. Past these, a file is refused before it can fill memory or disk."""

LINE_BYTES = 1 << 20
COLUMNS = 1_000
EXPANSION = 100
"""Times its packed size that an archive may unpack to. Real trades and candles reach about 10."""
EXPANSION_FREE_BYTES = 16 << 20
ARCHIVE_FILES = 10_000
SYMBOLS_IN_A_FILE = 2_000
ROWS_IN_A_MINUTE = 3_000_000
