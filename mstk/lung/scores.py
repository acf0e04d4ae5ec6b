"""How good predicted risks are."""

import math

import numpy as np
from numpy.typing import NDArray

from mstk.metrics.calibration import Reliability
from mstk.metrics.ranking import auroc
from mstk.metrics.summary import Bootstrap, Summary

_BINS = 10


def reliability(risks: NDArray, cancer: NDArray[np.bool_]) -> Reliability:
    """The patients and the cancers in each tenth of the range of risks."""
    return Reliability.of(risks, risks[cancer], bins=_BINS)


def risk_scores(
    risks: NDArray, cancer: NDArray[np.bool_], subjects: NDArray[np.str_], constant: float
) -> dict[str, Summary]:
    """With intervals from resampled subjects. The baseline predicts the `constant` for everyone."""
    bootstrap = Bootstrap(subjects.tolist())
    loss, baseline = (
        bootstrap.mean(-np.log(np.where(cancer, each, 1 - each))) for each in (risks, constant)
    )
    estimates = {
        "log_loss": loss,
        "constant_log_loss": baseline,
        "log_loss_gain": baseline - loss,
        "auc": bootstrap.estimate(auroc(risks, cancer), np.arange(len(risks))),
        "brier": bootstrap.mean(np.square(risks - cancer)),
        "mean_risk": bootstrap.mean(risks),
        "prevalence": bootstrap.mean(cancer.astype(float)),
    }
    ece = Summary(reliability(risks, cancer).calibration().ece, math.nan, math.nan, len(risks))
    return {name: each.summary() for name, each in estimates.items()} | {"ece": ece}
