import gc
import os
from pathlib import Path

import pytest

from mstk import jobs
from mstk.parallel import collect_seldom

collect_seldom()


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no core is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("cli", "runner", "training"))


def pytest_collection_finish():
    """What has been imported stays, and need not be searched for cycles again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def undrawn_curves(monkeypatch):
    """Rendering them takes longer than a tiny training. The models that tests share have theirs."""
    monkeypatch.setattr("mstk.training.history.save_figure", lambda _, path: path.touch())


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("MSTK_DATA"):
        pytest.skip("MSTK_DATA does not name the folder of real data")
    return Path(os.environ["MSTK_DATA"]).resolve()


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Two training scans and a test scan. Tests must not change it."""
    from tests.helpers import make_cohort  # The process that deals out the tests needs no torch.

    return make_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="session")
def model(cohort, tmp_path_factory):
    """Three members that have learned to find the cohort's cubes."""
    from tests.helpers import TINY

    folder = tmp_path_factory.mktemp("model")
    jobs.train(cohort, out=folder, overrides=TINY, members=3, steps=80, device="cpu")
    return folder


@pytest.fixture(scope="session")
def results(model, cohort, tmp_path_factory):
    return jobs.predict(model, cohort, out=tmp_path_factory.mktemp("results")).folder
