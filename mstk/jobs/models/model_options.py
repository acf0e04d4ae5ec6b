"""A stored model as the options of one prediction change it."""

import logging

from mstk.config.model import Model
from mstk.errors import InputError

logger = logging.getLogger(__name__)


def with_options(
    model: Model,
    *,
    window: int | None = None,
    samples: int | None = None,
    flips: bool | None = None,
    weights: str | None = None,
    largest_region: bool | None = None,
    threshold: float | None = None,
) -> Model:
    """The model with the options that are given, less what was tuned without them."""
    chosen = model.inference.changed("--weights", weights=weights)
    if weights is not None and not model.training:
        raise InputError("--weights needs a trained model. An imported one has one set of weights.")
    if chosen != model.inference and model.tuning:
        logger.info(
            "The tuning is left out: it was fitted to the %s weights.", model.inference.weights
        )
        model = model.untuned()
    inference = chosen.changed("--samples", samples=samples, flips=flips)
    mask = model.mask.changed("The options", largest_region=largest_region, threshold=threshold)
    if (inference, mask) != (model.inference, model.mask):
        # Other passes disagree by other amounts, and other lesions are false by other odds.
        model = model.without_fits_to_disagreement()
    changes = inference.model_dump()
    if window is not None:
        if model.resized_to:
            raise InputError("--window does not apply: this model sees each image whole.")
        changes |= {"window": window, "largest_window": None}
    return model.changed("The options do not suit this model", inference=changes, mask=mask)
