from importlib.util import find_spec

import pytest

pytest.register_assert_rewrite("tests.service.feeds.through_ccxt.following")
collect_ignore_glob = [] if find_spec("ccxt") else ["test_*.py"]
