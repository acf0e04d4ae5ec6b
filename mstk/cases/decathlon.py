"""The raw data sets of nnU-Net and of the Medical Segmentation Decathlon."""

import re
from collections.abc import Iterator
from pathlib import Path

from mstk.cases import naming
from mstk.cases.pairing import Named
from mstk.cases.table import LIST_CHANNEL, image_stem, is_image_name
from mstk.errors import InputError
from mstk.files import read_json

_FILE, _CHANNEL = "dataset.json", re.compile(r"(.+)_(\d{4})")
_SPLITS = {"Tr": "train", "Va": "val", "Ts": "test"}


def is_decathlon(folder: Path) -> bool:
    """Whether a folder is such a data set."""
    return (folder / _FILE).is_file() and any((folder / f"images{s}").is_dir() for s in _SPLITS)


def name_decathlon(folder: Path) -> Iterator[Named]:
    """nnU-Net numbers a file for each channel. The Decathlon stacks them, in the column `input`."""
    channels = _channel_names(folder / _FILE)
    files = {
        path: split
        for ending, split in _SPLITS.items()
        for kind in ("images", "labels")
        for path in sorted(folder.glob(f"{kind}{ending}/[!.]*"))
        if is_image_name(path.name)
    }
    images = {p: _CHANNEL.fullmatch(image_stem(p.name)) for p in files if "images" in p.parent.name}
    labelled = {image_stem(path.name) for path in files if path not in images}
    is_numbered = all(found and found[0] not in labelled for found in images.values())
    stacked = next(iter(channels.values())) if len(channels) == 1 else LIST_CHANNEL
    for path, split in files.items():
        name, kind = image_stem(path.name), stacked if path in images else "label"
        if is_numbered and (found := images.get(path)):
            if (number := int(found[2])) not in channels:
                raise InputError(f"{path} is channel {number}, which {_FILE} lacks. Add it.")
            name, kind = found[1], channels[number]
        yield Named(path.relative_to(folder), (name.lower(),), name, split, kind)


def _channel_names(path: Path) -> dict[int, str]:
    described = read_json(path)
    try:
        listed = described.get("channel_names") or described["modality"]
        names = {int(number): naming.kind_name(naming.words_of(n)) for number, n in listed.items()}
    except (KeyError, AttributeError, TypeError, ValueError):
        raise InputError(
            f"{path} has no 'channel_names' or 'modality' by number. Add them."
        ) from None
    if "ignore" in (described.get("labels") or ()):
        raise InputError(
            f"{path} has an 'ignore' label, which would be learned as a class. Save those voxels "
            "as masks of their own, in the 'ignore' column of a case table."
        )
    # nnU-Net's names choose a normalisation, so several channels may have the same.
    is_distinct = len(set(names.values())) == len(names)
    return {number: name if is_distinct else f"{name}_{number}" for number, name in names.items()}
