"""A row of quality.csv."""

from dataclasses import dataclass

LEAST_R2 = 0.1


@dataclass(frozen=True)
class Quality:
    """R² over the pooled held-out lesions, as the mean and standard deviation over the seeds.

    The interval comes from resampling the subjects. `subjects` and `lesions` count those that
    were cross-validated. A score that has no lesions is NaN.
    """

    cv_r2: float
    cv_r2_sd: float
    cv_r2_ci_low: float
    cv_r2_ci_high: float
    test_r2: float
    test_r2_sd: float
    forest_cv_r2: float
    forest_test_r2: float
    features: int
    subjects: int
    lesions: int
    test_lesions: int

    @property
    def is_meaningful(self) -> bool:
        """Whether the model predicts new subjects well enough for its coefficients to be read."""
        return self.cv_r2 >= LEAST_R2
