"""A case's members, whether mstk stored them or other software did."""

from mstk.cases.images import CaseImages
from mstk.cases.members import member_files, open_members, read_members
from mstk.cases.table import Case
from mstk.config.model import Classes
from mstk.errors import InputError
from mstk.images import logits
from mstk.uncertainty.ensemble import Ensemble


def has_stored_logits(case: Case) -> bool:
    """Whether the case's members were written by `mstk predict`."""
    return case.path("members").suffix == logits.SUFFIX


def check_members(case: Case) -> CaseImages:
    """Check the members' files from their headers, and take the case's grid from them."""
    if not case.has("members"):
        raise InputError("it has no members. Predict it again, or fill in its 'members' column.")
    if not has_stored_logits(case):
        return open_members(case)
    path = member_files(case)[0]
    return CaseImages(case, logits.read_grid(path), path)


def read_ensemble(images: CaseImages, classes: Classes) -> Ensemble:
    """The members of a case that `check_members` has passed."""
    if has_stored_logits(images.case):
        stored = logits.MemberLogits.read(images.reference)
        ensemble = Ensemble.from_logits(stored.support, stored.logits)
    else:
        ensemble = Ensemble.from_volumes(read_members(images))
    if (found := ensemble.probabilities.shape[1]) != len(classes):
        raise InputError(
            f"{images.reference} holds {found} class(es), not {len(classes)}. Give the results "
            "folder itself, whose run.json names the classes."
        )
    return ensemble
