"""One function per command. Bad input raises `mstk.errors.InputError`.

Notes and warnings go to the `mstk` logger. Only jobs with a network or stains import torch.
"""

from mstk.jobs.common.cohort import CohortResult
from mstk.jobs.demonstration import demo, synthetic_cases
from mstk.jobs.explaining.explanation import Explanation, explain
from mstk.jobs.explaining.feature_extraction import features
from mstk.jobs.lung.features import lung_features
from mstk.jobs.lung.froc import FrocResult, lung_froc
from mstk.jobs.lung.masks import lung_masks
from mstk.jobs.lung.risk_fitting import RiskFit, lung_fit
from mstk.jobs.lung.risk_prediction import Risks, lung_risk
from mstk.jobs.models.description import info, layers
from mstk.jobs.models.exporting import Exported, export
from mstk.jobs.models.importing import import_weights
from mstk.jobs.models.prediction import lung_detect, predict
from mstk.jobs.models.segmentation import Segmented, segment
from mstk.jobs.preparing.aligning import align
from mstk.jobs.preparing.checking import Checked, check
from mstk.jobs.reporting.command import report
from mstk.jobs.reporting.reviewing import review
from mstk.jobs.results.measuring import uncertainty
from mstk.jobs.scoring.comparison import Comparison, compare
from mstk.jobs.scoring.evaluation import Evaluation, evaluate
from mstk.jobs.stains.estimation import estimate_stains
from mstk.jobs.stains.images import StainImages, augment_stains, normalize_stains, separate_stains
from mstk.jobs.training.command import train
from mstk.jobs.tuning.command import tune
from mstk.jobs.visits.changing import ChangesResult, changes

__all__ = [
    "ChangesResult",
    "Checked",
    "CohortResult",
    "Comparison",
    "Evaluation",
    "Explanation",
    "Exported",
    "FrocResult",
    "RiskFit",
    "Risks",
    "Segmented",
    "StainImages",
    "align",
    "augment_stains",
    "changes",
    "check",
    "compare",
    "demo",
    "estimate_stains",
    "evaluate",
    "explain",
    "export",
    "features",
    "import_weights",
    "info",
    "layers",
    "lung_detect",
    "lung_features",
    "lung_fit",
    "lung_froc",
    "lung_masks",
    "lung_risk",
    "normalize_stains",
    "predict",
    "report",
    "review",
    "segment",
    "separate_stains",
    "synthetic_cases",
    "train",
    "tune",
    "uncertainty",
]
