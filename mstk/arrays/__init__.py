"""Uncertainty, scores and radiomics for NumPy arrays, with no files and no torch.

`mstk uncertainty`, `evaluate`, `compare` and `features` run on the same code.
"""

from mstk.arrays.cohort import CohortScores, Difference
from mstk.arrays.inputs import features, measure, score
from mstk.arrays.measured import Measured
from mstk.arrays.scores import Scores

__all__ = ["CohortScores", "Difference", "Measured", "Scores", "features", "measure", "score"]
