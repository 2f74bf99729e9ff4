from pathlib import Path

import pytest
import yaml

from tests.challengers.neural.markets import FREE

pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def config(in_an_empty_folder):
    Path("config.yaml").write_text(yaml.safe_dump(FREE))
