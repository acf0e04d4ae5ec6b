import numpy as np
import pytest
from PIL import Image, ImageFilter

from mstk.errors import InputError
from mstk.images.pictures import open_picture
from mstk.images.resampling import resample
from tests.helpers import dice
from tests.planar import mole, save_picture

PHOTOGRAPH, MASK = mole(0, 120, 90)
WHITE = MASK * np.uint8(255)


def palette(indices, colours):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(colours)
    return image


def mask_in(path):
    file = open_picture(path)
    return file.read_mask(file.grid)[..., 0].T


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(WHITE),
        Image.fromarray(MASK),
        Image.fromarray(np.uint16(MASK) * 65535),
        Image.fromarray(WHITE).convert("RGB"),
        Image.fromarray(np.dstack([WHITE, 0 * WHITE, 0 * WHITE])),
        Image.fromarray(np.dstack([0 * WHITE, WHITE])),
        Image.fromarray(np.dstack([255 + 0 * WHITE] * 3 + [WHITE])),
        Image.fromarray(np.dstack([~WHITE] * 3 + [WHITE])),
        palette(~MASK, [255, 0, 0, 0, 0, 0]),
        palette(MASK, [0, 0, 0, 128, 0, 0]),
        palette(~MASK, [255, 255, 255, 0, 0, 0]),
    ],
    ids=lambda image: image.mode,
)
def test_a_mask_in_any_mode(image, tmp_path):
    image.save(tmp_path / "m.png")
    assert np.array_equal(mask_in(tmp_path / "m.png") > 0, MASK)


@pytest.mark.parametrize("name", ["soft.png", "lossy.jpg"])
def test_a_blurred_edge_is_cut_at_half(name, tmp_path):
    Image.fromarray(WHITE).filter(ImageFilter.GaussianBlur(1)).save(tmp_path / name)
    assert set(np.unique(mask_in(tmp_path / name))) == {0, 255}
    assert dice(mask_in(tmp_path / name) > 0, MASK) > 0.99


def test_the_few_greys_of_a_halved_mask_are_edges_and_those_with_an_area_are_classes(tmp_path):
    Image.fromarray(WHITE).reduce(2).save(tmp_path / "half.png")
    expected = MASK.reshape(45, 2, 60, 2).mean(axis=(1, 3)) >= 0.5
    assert np.array_equal(mask_in(tmp_path / "half.png"), 255 * expected)
    classes = WHITE.copy()
    classes[:9, :9] = 128
    assert np.array_equal(mask_in(save_picture(tmp_path / "classes.png", classes)), classes)


def test_what_is_no_mask_is_refused(tmp_path):
    with pytest.raises(InputError, match="is no mask"):
        mask_in(save_picture(tmp_path / "photo.png", PHOTOGRAPH))
    with pytest.raises(InputError, match="is no mask"):
        mask_in(save_picture(tmp_path / "faint.jpg", np.uint8(MASK)))
    with pytest.raises(InputError, match="several colours"):
        mask_in(save_picture(tmp_path / "two.png", np.dstack([WHITE, ~WHITE, 0 * WHITE])))
    whole = save_picture(tmp_path / "cut.jpg", PHOTOGRAPH).read_bytes()
    (tmp_path / "cut.jpg").write_bytes(whole[: len(whole) // 2])
    file = open_picture(tmp_path / "cut.jpg")
    with pytest.raises(InputError, match=r"cut\.jpg is truncated"):
        file.read_colours(file.grid)


def test_colours_are_as_stored_whatever_exif_says_and_black_is_inside(tmp_path):
    exif, pixels = Image.Exif(), PHOTOGRAPH.copy()
    exif[0x0112], pixels[0, 0] = 6, 0
    file = open_picture(save_picture(tmp_path / "p.png", pixels, exif=exif))
    colours = np.array(file.read_colours(file.grid))
    np.testing.assert_allclose(colours[..., 0].T, pixels, atol=0.01)
    assert colours.all()


def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path):
    file = open_picture(save_picture(tmp_path / "p.png", PHOTOGRAPH[..., 0] * np.uint16(257)))
    assert np.array_equal(file.read_colours(file.grid)[2][..., 0].T, PHOTOGRAPH[..., 0])


def test_a_large_photograph_and_its_mask_are_reduced_to_the_same_place(tmp_path):
    photograph, mask = mole(1, 1500, 1100)
    files = [
        open_picture(save_picture(tmp_path / name, pixels))
        for name, pixels in (("p.jpg", photograph), ("m.png", mask * np.uint8(255)))
    ]
    grid = files[0].grid.resized((48, 32, 1))
    red = resample(photograph[..., 0].T[..., None], grid.shape)
    assert abs(files[0].read_colours(grid)[0] - red).max() < 6
    assert dice(files[1].read_mask(grid) > 0, resample(mask.T[..., None], grid.shape) > 0.5) > 0.99
