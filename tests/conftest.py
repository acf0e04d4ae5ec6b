import os
from pathlib import Path

import pytest

from mstk import jobs
from tests.helpers import TINY, make_cohort


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("MSTK_DATA"):
        pytest.skip("MSTK_DATA does not name the folder of real data")
    return Path(os.environ["MSTK_DATA"]).resolve()


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Two training scans and a test scan. Tests must not change it."""
    return make_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="session")
def model(cohort, tmp_path_factory):
    """Three members that have learned to find the cohort's cubes."""
    folder = tmp_path_factory.mktemp("model")
    jobs.train(cohort, out=folder, overrides=TINY, members=3, steps=80, device="cpu")
    return folder


@pytest.fixture(scope="session")
def results(model, cohort, tmp_path_factory):
    return jobs.predict(model, cohort, out=tmp_path_factory.mktemp("results")).folder
