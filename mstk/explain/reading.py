"""A study as a person reads it: coefficients, near-duplicates, and each lesion's reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from mstk.arrays.tables import Table, select
from mstk.explain.study import Study
from mstk.explain.words import SIZE, VOLUME_COLUMNS, Trait, is_known, trait_of
from mstk.ratios import ratio

NEAR_DUPLICATE, _FOLLOWS_SIZE = 0.9, 0.8
_REASONS_EACH_WAY, _LEAST_OF_LARGEST = 3, 0.2
_AGREEING_FITS = 0.75


@dataclass(frozen=True, eq=False)
class _Effect:
    """How much the target rises with a trait, and what that contributes for each lesion.

    A contribution is 0 unless the lesion's value of the `witness` feature bears its word out.
    """

    trait: Trait
    witness: int
    slope: float
    contributions: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Reading:
    """`names` are those of the study's features."""

    study: Study
    names: Sequence[str]

    @cached_property
    def coefficients(self) -> Table:
        """A row per feature, the strongest first.

        A selected feature is a near-duplicate of the strongest one that it follows closely and
        that is none itself. That one's `group_coefficient` adds theirs up, with their signs.
        """
        fits = self.study.coefficients
        mean, selected = fits.mean(axis=0), (fits != 0).mean(axis=0)
        order, leaders = np.argsort(-abs(mean), kind="stable"), np.full(len(mean), -1)
        for feature in order[selected[order] > 0]:
            if leaders[feature] < 0:
                alike = abs(self._correlations[feature]) >= NEAR_DUPLICATE
                leaders[alike & (leaders < 0) & (selected > 0)] = leaders[feature] = feature
        everyone = np.arange(len(mean))
        leaders = np.where(leaders < 0, everyone, leaders)
        leads, correlation = leaders == everyone, self._correlations[everyone, leaders]
        signs = np.where(leads, 1, np.sign(correlation))
        together = np.array([np.bincount(leaders, fit * signs, len(mean)) for fit in fits])
        names = np.array(self.names)
        table = {
            "feature": names,
            "coefficient": mean,
            "sd": fits.std(axis=0, ddof=1),
            "selected": selected,
            "logarithmic": self.study.logged.mean(axis=0),
            "high_value_means": np.array([trait.word(sign) for trait, sign in self._traits]),
            "near_duplicate_of": np.where(leads, "", names[leaders]),
            "correlation": np.where(leads, np.nan, correlation),
            "near_duplicates": np.bincount(leaders[~leads], minlength=len(mean)),
            "group_coefficient": np.where(leads, together.mean(axis=0), np.nan),
            "group_sd": np.where(leads, together.std(axis=0, ddof=1), np.nan),
        }
        return select(table, order)

    def reasons(self) -> Table:
        """For each lesion, given as a `row`, the traits that raise and lower the target most."""
        effects, X = self._effects, self.study.problem.X
        sums = np.array([each.contributions for each in effects]).reshape(-1, len(X)).T
        ranked = np.argsort(-abs(sums), axis=1, kind="stable")
        sizes = np.take_along_axis(sums, ranked, axis=1)
        places = np.where(sizes > 0, np.cumsum(sizes > 0, axis=1), np.cumsum(sizes < 0, axis=1))
        counts = abs(sizes) > _LEAST_OF_LARGEST * abs(sizes[:, :1])
        counts &= places <= _REASONS_EACH_WAY
        row, place = np.nonzero(counts)
        chosen, contribution = ranked[row, place], sizes[row, place]
        feature = np.array([each.witness for each in effects], np.intp)[chosen]
        words = [
            effects[index].trait.word(effects[index].slope * size)
            for index, size in zip(chosen.tolist(), contribution.tolist(), strict=True)
        ]
        return {
            "row": row,
            "rank": counts.cumsum(axis=1)[row, place],
            "reason": np.array(words, object),
            "contribution": contribution,
            "feature": np.array(self.names)[feature],
            "value": X[row, feature],
        }

    def findings(self) -> tuple[str, ...]:
        """The traits that raise the target, from the one that moves it most."""
        effects = sorted(self._effects, key=lambda each: -abs(each.slope))[:4]
        return tuple(
            each.trait.word(each.slope)
            for each in effects
            if abs(each.slope) > _LEAST_OF_LARGEST * abs(effects[0].slope)
        )

    @cached_property
    def _correlations(self) -> NDArray[np.float64]:
        """Spearman's, between the features. A missing value has the middle rank."""
        problem = self.study.problem
        ranks = rankdata(problem.X[problem.fitted], axis=0, nan_policy="omit")
        middle = (np.count_nonzero(~np.isnan(ranks), axis=0) + 1) / 2
        centred = np.nan_to_num(ranks - middle)
        units = ratio(centred, np.linalg.norm(centred, axis=0), empty=0)
        return units.T @ units

    @cached_property
    def _traits(self) -> list[tuple[Trait, int]]:
        """Much of the texture of small lesions only counts their voxels, and is called size."""
        traits = list(map(trait_of, self.names))
        if (volume := self._volume) is not None:
            for index in np.flatnonzero(abs(self._correlations[volume]) >= _FOLLOWS_SIZE).tolist():
                if is_known(self.names[index]):
                    traits[index] = SIZE, int(np.sign(self._correlations[volume, index]))
        return traits

    @cached_property
    def _volume(self) -> int | None:
        return next((self.names.index(name) for name in VOLUME_COLUMNS if name in self.names), None)

    @cached_property
    def _effects(self) -> list[_Effect]:
        """The traits that act the same way round in most fits, and also when taken alone.

        Near-duplicates often get opposite coefficients, so only a whole trait's sum is telling.
        """
        study, fitted, effects = self.study, self.study.problem.fitted, []
        mean, by_trait = study.coefficients.mean(axis=0), dict[Trait, list[int]]()
        for index, (trait, _) in enumerate(self._traits):
            by_trait.setdefault(trait, []).append(index)
        for trait, members in by_trait.items():
            strongest = members[abs(mean[members]).argmax()]
            witness = self._volume if trait == SIZE and self._volume is not None else strongest
            sign, values = self._traits[witness][1], study.problem.X[:, witness]
            scaled = study.scaled[:, members]
            along = scaled[fitted].T @ study.scaled[fitted, witness] * sign / fitted.sum()
            slopes = study.coefficients[:, members] @ along
            slope, signs = slopes.mean(), np.sign(slopes[slopes != 0])
            alone = sign * study.scaled[fitted, witness] @ study.problem.y[fitted]
            if slope * alone > 0 and np.mean(signs == np.sign(slope)) >= _AGREEING_FITS:
                middle = np.nanmedian(values[fitted]) if trait.limit is None else trait.limit
                side = sign * ((values > middle).astype(int) - (values <= middle))
                sums = scaled @ mean[members]
                effects.append(_Effect(trait, witness, slope, sums * (sums * slope * side > 0)))
        return effects
