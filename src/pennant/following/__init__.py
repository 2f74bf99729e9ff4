"""Following `/portfolio` with an account of your own. It needs neither NumPy nor pandas."""

from pennant.following.account import Balance, Market, Order, Report, Steps
from pennant.following.client import Client

__all__ = ["Balance", "Client", "Market", "Order", "Report", "Steps"]
