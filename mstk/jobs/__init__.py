"""One function per command. Bad input raises `mstk.errors.InputError`.

Notes and warnings go to the `mstk` logger. Only the jobs that run a network import torch.
"""

from mstk.jobs.aligning import align
from mstk.jobs.changing import ChangesResult, changes
from mstk.jobs.checking import Checked, check
from mstk.jobs.cohort import CohortResult
from mstk.jobs.comparison import Comparison, compare
from mstk.jobs.demonstration import demo, synthetic_cases
from mstk.jobs.description import info, layers
from mstk.jobs.evaluation import Evaluation, evaluate
from mstk.jobs.explanation import Explanation, explain
from mstk.jobs.exporting import Exported, export
from mstk.jobs.feature_extraction import features
from mstk.jobs.importing import import_weights
from mstk.jobs.lung_features import lung_features
from mstk.jobs.lung_froc import FrocResult, lung_froc
from mstk.jobs.lung_masks import lung_masks
from mstk.jobs.measuring import uncertainty
from mstk.jobs.prediction import lung_detect, predict
from mstk.jobs.reporting import report
from mstk.jobs.reviewing import review
from mstk.jobs.risk_fitting import RiskFit, lung_fit
from mstk.jobs.risk_prediction import Risks, lung_risk
from mstk.jobs.segmentation import Segmented, segment
from mstk.jobs.stain_estimation import estimate_stains
from mstk.jobs.stain_images import StainImages, augment_stains, normalize_stains, separate_stains
from mstk.jobs.training import train
from mstk.jobs.tuning import tune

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
