import pytest

from tests.runner.dask_processes import running_cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """A scheduler and two workers of one core each, which run in another folder than the tests."""
    with running_cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running
