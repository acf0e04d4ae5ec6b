import numpy as np
import pytest
from scipy import special

from mstk.uncertainty.ensemble import Ensemble
from mstk.uncertainty.lesion import lesion_uncertainty
from mstk.uncertainty.patient import patient_uncertainty
from mstk.uncertainty.voxel import voxel_uncertainty
from tests import literal
from tests.helpers import smooth_members


def measure(members, **rule):
    ensemble = Ensemble.from_volumes(members[:, None])
    (segmentation,) = ensemble.segment(**rule)
    return segmentation, lesion_uncertainty(ensemble, segmentation)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("shape", [(14, 13, 12), (40, 36)])
def test_every_measure_equals_its_literal_definition(seed, shape):
    members = smooth_members(seed, shape, members=2 + seed % 4)
    connectivity = (6, 18, 26)[seed % 3]
    segmentation, measures = measure(members, threshold=0.4, min_size=2, connectivity=connectivity)
    own = literal.components(members.mean(axis=0) >= 0.4, connectivity, 2)
    masks = [literal.components(member >= 0.4, connectivity, 2) for member in members]
    found = literal.as_sets(segmentation.lesions)
    assert len(found) > 3
    assert set(found) == set(own)
    for index, lesion in enumerate(found):
        actual = {name: values[index] for name, values in vars(measures).items()}
        assert np.isnan(actual.pop("ddu_plus"))
        assert actual == pytest.approx(
            literal.lesion_measures(lesion, own, masks, members), abs=1e-6
        )

    patient = patient_uncertainty([segmentation], [measures])
    ious = [literal.iou(literal.union(own), literal.union(mask)) for mask in masks]
    assert patient.psu == pytest.approx(1 - np.mean(ious))
    assert patient.lesion_count_sd == pytest.approx(np.std([len(mask) for mask in masks]))
    assert patient.lesion_voxels_sd == pytest.approx(np.std([sum(map(len, m)) for m in masks]))


def test_voxel_measures_sum_over_all_classes():
    members = np.random.default_rng(0).dirichlet(np.ones(4), (5, 30)).transpose(0, 2, 1)
    actual = vars(voxel_uncertainty(members[:, 1:]))
    for name, expected in literal.voxel_measures(members).items():
        np.testing.assert_allclose(actual[name], expected, atol=1e-9, rtol=1e-6)


def test_identical_members_have_no_disagreement_at_all():
    segmentation, measures = measure(smooth_members(0, (14, 13, 12), 1).repeat(3, axis=0))
    assert len(segmentation.lesions) > 3
    for name in ("ddu", "ddu_adj", "mean_mi", "mean_rmi", "srmi", "smi", "vvc"):
        assert not getattr(measures, name).any(), name
    assert patient_uncertainty([segmentation], [measures]).psu == 0


def test_one_member_gives_no_false_zero():
    segmentation, measures = measure(smooth_members(0, (14, 13, 12), 1))
    known = {name for name, values in vars(measures).items() if not np.isnan(values).all()}
    assert known == {"mean_nc", "mean_eoe"}
    assert np.isnan(patient_uncertainty([segmentation], [measures]).psu)


def test_a_lesion_that_no_member_has_on_its_own():
    _, measures = measure(np.array([[[0.9, 0.9, 0.2]], [[0.2, 0.9, 0.9]]]))
    names = ("ddu", "smi", "vvc", "pairwise_dsc", "global_iou")
    assert [getattr(measures, name).tolist() for name in names] == [[1], [0], [0], [1], [1]]


def test_an_empty_ensemble_has_no_lesion_and_no_doubt():
    segmentation, measures = measure(np.zeros((3, 4, 4, 4)))
    assert measures.ddu.shape == (0,)
    assert patient_uncertainty([segmentation], [measures]).psu == 0


@pytest.mark.parametrize("outputs", [1, 2, 4])
def test_one_output_is_a_sigmoid_and_more_are_a_softmax(outputs):
    logits = np.random.default_rng(0).normal(0, 60, (3, outputs, 20)).astype(np.float32)
    expected = special.expit(logits) if outputs == 1 else special.softmax(logits, axis=1)[:, 1:]
    ensemble = Ensemble.from_logits(np.ones((4, 5), bool), logits)
    np.testing.assert_allclose(ensemble.probabilities, expected, atol=1e-6)
