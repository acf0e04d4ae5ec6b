import math

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.tree import DecisionTreeRegressor

from mstk.explain.grid import SHAPE, GridFit, parameters
from mstk.explain.nested import REST, Problem, nested_fits
from mstk.explain.pipeline import Scaling, TreeElimination, make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def problem(seed, count=160, features=10):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(count, features))
    y = X[:, 1] - 0.5 * X[:, 0] + 0.7 * generator.normal(size=count)
    X[generator.random(X.shape) < 0.03] = math.nan
    subjects = generator.integers(9, size=count)
    return Problem(X, y, subjects.astype(str), subjects > 0)


def test_the_grid_is_the_published_one():
    points = [tuple(parameters(point).values()) for point in range(math.prod(SHAPE))]
    alphas, ratios, eighths = map(sorted, map(set, zip(*points, strict=True)))
    assert len(set(points)) == 200
    assert alphas == pytest.approx([1e-4, 10**-2.5, 0.1, 10**0.5, 100])
    assert (ratios, eighths) == ([0, 0.25, 0.5, 0.75, 1], list(range(1, 9)))


def test_the_shared_paths_equal_the_pipeline_fitted_at_each_point():
    made = problem(0)
    X, y, new = made.X[:100], made.y[:100], slice(100, None)
    errors = GridFit(X, y, 0).squared_errors(made.X[new], made.y[new])
    for point in range(0, math.prod(SHAPE), 3):
        pipeline = make_pipeline().set_params(**parameters(point), elastic_net__tol=1e-8)
        expected = np.square(pipeline.fit(X, y).predict(made.X[new]) - made.y[new])
        np.testing.assert_allclose(errors[:, point], expected, atol=0.02)


def test_nested_fits_equal_a_grid_search_inside_each_fold():
    made = problem(1, features=2)
    folds, fits = made.folds(3), list(nested_fits(made, 3))
    # Of two features, one or both are kept. The strongest penalties give no model at all.
    points = [parameters(point) for point in range(math.prod(SHAPE))]
    grid = [
        {name: [value] for name, value in each.items()}
        for each in points
        if each["elimination__eighths"] in (1, 5) and each["elastic_net__alpha"] < 1
    ]

    def total_error(pipeline, X, y):
        return -np.square(pipeline.predict(X) - y).sum()

    for fold in (0, REST):
        learned, (rows, fit) = made.fitted & (folds != fold), fits[fold]
        search = GridSearchCV(
            make_pipeline(3), grid, scoring=total_error, cv=PredefinedSplit(folds[learned])
        ).fit(made.X[learned], made.y[learned])
        assert (rows == (folds == fold)).all()
        np.testing.assert_allclose(
            fit.pipeline.predict(made.X[rows]), search.predict(made.X[rows]), atol=2e-3
        )


def test_folds_keep_subjects_whole_and_change_with_the_seed():
    made = problem(2)
    first, second = made.folds(0), made.folds(1)
    assert all(len(set(first[made.subjects == name])) == 1 for name in made.subjects)
    assert set(first[made.fitted]) == set(range(5))
    assert set(first[~made.fitted]) == {REST}
    assert (first != second).any()


@pytest.mark.parametrize("seed", range(3))
def test_elimination_keeps_what_scikit_learns_keeps(seed):
    generator = np.random.default_rng(seed)
    X = generator.integers(-4, 5, size=(600, 16)) / 2
    y = 3 * X[:, 5] + 2 * abs(X[:, 9]) + X[:, 2] * (X[:, 12] > 0) * 2 + generator.normal(size=600)
    tree = DecisionTreeRegressor(min_samples_leaf=6, random_state=0)
    for eighths in (1, 2):
        theirs = RFE(tree, n_features_to_select=2 * eighths, step=2).fit(X, y).support_
        ours = clone(TreeElimination(eighths)).fit(X, y).get_support()
        assert np.flatnonzero(ours).tolist() == np.flatnonzero(theirs).tolist()
    assert np.flatnonzero(ours).tolist() == [2, 5, 9, 12]


def test_scaling_takes_a_logarithm_only_where_the_target_follows_it():
    normal = np.random.default_rng(0).normal(size=(500, 2))
    X = np.c_[np.exp(normal), np.full(500, 7.0), np.full(500, math.nan)]
    scaling = Scaling().fit(X, normal[:, 0] + X[:, 1])
    expected = np.c_[normal[:, 0], X[:, 1]]
    expected = (expected - expected.mean(axis=0)) / expected.std(axis=0)
    scaled = np.nan_to_num(scaling.transform(X))
    np.testing.assert_allclose(scaled, np.c_[expected, np.zeros((500, 2))], atol=1e-12)
    beyond = scaling.transform(np.array([[-5, 1e9, 8, 1]]))
    assert beyond[0, :2] == pytest.approx([expected[:, 0].min(), expected[:, 1].max()])
