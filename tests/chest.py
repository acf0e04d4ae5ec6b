"""Phantom chest CTs, and DICOM and MetaImage files written byte by byte."""

import struct

import numpy as np

SHAPE, SPACING = (68, 52, 44), np.array([2.5, 2.5, 2.5])
ORIGIN = np.array([-80.0, -60.0, -200.0])  # LPS
AFFINE = np.diag([-1.0, -1, 1, 1]) @ np.block([[np.diag(SPACING), ORIGIN[:, None]], [0, 0, 0, 1]])
CENTRE = ORIGIN + (np.array(SHAPE) - 1) / 2 * SPACING
LUNG_CENTRES, LUNG_RADII = CENTRE + np.array([[-42, 0, 6], [42, 0, 6]]), np.array([28, 42, 42])
POINTS = np.moveaxis(np.indices(SHAPE), 0, -1) * SPACING + ORIGIN
TINY_NODULES = {"network.widths": [8, 16, 16], "patches.size": 16, "implants.diameters_mm": [7, 20]}


def ball(centre, radii):
    return np.linalg.norm((POINTS - centre) / radii, axis=-1) <= 1


LUNGS = ball(LUNG_CENTRES[0], LUNG_RADII) | ball(LUNG_CENTRES[1], LUNG_RADII)
TRACHEA = ball(CENTRE, [7, 7, 1e6]) & (POINTS[..., 2] > CENTRE[2])
TRACHEA |= ball(CENTRE, [20, 4, 4]) & ~LUNGS
BOWEL = ball(CENTRE + np.array([10, 30, -46]), [22, 14, 7])


def chest(seed, nodules=()):
    """Hounsfield units, with a nodule for each (LPS centre, diameter)."""
    hu = np.where(ball(CENTRE, [82, 56, 1e6]), 20.0, -1000)
    hu[:, -1] = 200  # the table
    hu[LUNGS], hu[TRACHEA | BOWEL] = -850, -1000
    for centre, diameter in nodules:
        hu[ball(centre, diameter / 2)] = 20
    return np.int16(hu + np.random.default_rng(seed).normal(0, 12, SHAPE))


def nodule_in(generator, diameter):
    return LUNG_CENTRES[generator.integers(2)] + generator.uniform(-12, 12, 3), diameter


def write_marks(path, rows, last="diameter_mm"):
    lines = [f"{name},{x},{y},{z},{value}" for name, (x, y, z), value in rows]
    path.write_text("\n".join([f"seriesuid,coordX,coordY,coordZ,{last}", *lines]))
    return path


def write_mhd(path, hu, directions=(1, 0, 0, 0, 1, 0, 0, 0, 1), origin=ORIGIN):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".raw").write_bytes(hu.astype("<i2").tobytes(order="F"))
    lists = {"TransformMatrix": directions, "Offset": origin, "ElementSpacing": SPACING}
    fields = {"ObjectType": ["Image"], "NDims": [3], "BinaryData": [True], **lists}
    fields |= {"DimSize": hu.shape, "ElementType": ["MET_SHORT"]}
    fields["ElementDataFile"] = [path.with_suffix(".raw").name]
    path.write_text("".join(f"{k} = {' '.join(map(str, v))}\n" for k, v in fields.items()))
    return path


def _element(group, number, kind, value):
    if kind == "US":
        value = struct.pack("<H", value)
    elif not isinstance(value, bytes):
        value = "\\".join(map(str, np.atleast_1d(value).tolist())).encode()
        value += (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
    length = struct.pack("<HI", 0, len(value)) if kind == "OW" else struct.pack("<H", len(value))
    return struct.pack("<HH", group, number) + kind.encode() + length + value


def write_slice(path, stored, position, **given):
    """A CT slice whose `stored` values have the shape (columns, rows)."""
    tags = {"axes": (1, 0, 0, 0, 1, 0), "spacing": SPACING[:2], "slope": 1, "intercept": 0}
    tags |= {"series": "1.2.3", "acquisition": 1, "type": ("ORIGINAL", "PRIMARY"), **given}
    ct = "1.2.840.10008.5.1.4.1.1.2"
    meta = _element(2, 2, "UI", ct) + _element(2, 3, "UI", "1.2.4")
    meta += _element(2, 0x10, "UI", "1.2.840.10008.1.2.1")
    elements = [
        (2, 0, "UL", struct.pack("<I", len(meta))),
        *[(8, 8, "CS", tags["type"]), (8, 0x16, "UI", ct), (8, 0x18, "UI", "1.2.4")],
        *[(8, 0x60, "CS", tags.get("modality", "CT")), (0x20, 0xE, "UI", tags["series"])],
        *[(0x20, 0x12, "IS", tags["acquisition"]), (0x20, 0x32, "DS", np.round(position, 4))],
        *[(0x20, 0x37, "DS", np.round(tags["axes"], 6)), (0x28, 2, "US", 1)],
        *[(0x28, 4, "CS", "MONOCHROME2"), (0x28, 0x10, "US", stored.shape[1])],
        *[(0x28, 0x11, "US", stored.shape[0]), (0x28, 0x30, "DS", tags["spacing"])],
        *[(0x28, 0x100 + n, "US", bits) for n, bits in enumerate((16, 16, 15, 1))],
        *[(0x28, 0x1052, "DS", tags["intercept"]), (0x28, 0x1053, "DS", tags["slope"])],
        (0x7FE0, 0x10, "OW", stored.astype("<i2").tobytes(order="F")),
    ]
    first, *rest = (_element(*each) for each in elements)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(128) + b"DICM" + first + meta + b"".join(rest))
    return path


def write_series(folder, hu):
    """With names that are not in the slices' order, and have no suffix."""
    for z, number in enumerate(np.random.default_rng(0).permutation(hu.shape[2])):
        position = ORIGIN + np.array([0, 0, z]) * SPACING
        write_slice(folder / f"IM{number}", hu[..., z] + 1024, position, intercept=-1024)
    return folder
