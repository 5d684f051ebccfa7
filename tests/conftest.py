import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Fitted models must neither come from nor go to the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
