import pytest

from tests.service.api.served import serving, simulated_store


@pytest.fixture(scope="session")
def store_root(tmp_path_factory):
    return simulated_store(tmp_path_factory.mktemp("store"))


@pytest.fixture(autouse=True)
def without_a_token(monkeypatch):
    monkeypatch.delenv("PENNANT_TOKEN", raising=False)


@pytest.fixture
def served(store_root):
    with serving(store_root) as running:
        yield running


@pytest.fixture(scope="module")
def standing(store_root):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PENNANT_TOKEN", raising=False)
        with serving(store_root) as running:
            yield running


@pytest.fixture
def shared(standing):
    """The file's one server, for tests that start no job. Its publisher is as new."""
    standing.publisher.__init__()
    return standing
