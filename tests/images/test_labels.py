import numpy as np
import pytest

from mstk.errors import InputError
from mstk.images.labels import LabelMap, classes_of


@pytest.mark.parametrize(
    ("stored", "values", "numbers"),
    [
        ([0, 255, 255], [255], [0, 1, 1]),
        ([0, 1, 255], [1], [0, 1, 1]),
        ([0.01, 254.99999994, 255.04], [255], [0, 1, 1]),
        ([4, 0, 1, 2], [1, 2, 4], [3, 0, 1, 2]),
        ([-0.02, 0.97, 1000], [1, 1000], [0, 1, 2]),
        ([0, 0], [1], [0, 0]),
    ],
)
def test_untidy_masks_give_class_numbers(stored, values, numbers):
    labels = LabelMap.from_image(np.array(stored), "mask")
    classes = classes_of(labels.values)
    assert [label_class.value for label_class in classes] == values
    assert labels.class_numbers(classes).tolist() == numbers


@pytest.mark.parametrize(
    ("stored", "message"),
    [([0, 0.4, 1], "soft mask.*threshold"), ([0, np.nan], "NaN"), ([-1, 1], "from -1 to 1")],
)
def test_an_image_that_is_no_mask_is_refused(stored, message):
    with pytest.raises(InputError, match=message):
        LabelMap.from_image(np.array(stored), "mask")


def test_labels_beyond_the_classes_are_not_merged_silently():
    with pytest.raises(InputError, match="labels 2, but the classes are 1"):
        LabelMap.from_image(np.array([0, 1, 2]), "mask").class_numbers(classes_of([1]))
