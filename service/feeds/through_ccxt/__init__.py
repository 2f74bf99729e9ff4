"""Any other exchange, through the optional ccxt library."""
