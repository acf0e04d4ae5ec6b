"""Uncertainty and scores for NumPy arrays, with no files and no torch.

`mstk uncertainty`, `evaluate` and `compare` run on the same code.
"""

from mstk.arrays.cohort import CohortScores, Difference
from mstk.arrays.inputs import measure, score
from mstk.arrays.measured import Measured
from mstk.arrays.scores import Scores

__all__ = ["CohortScores", "Difference", "Measured", "Scores", "measure", "score"]
