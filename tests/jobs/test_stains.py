import json

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from tiffslide import TiffSlide
from typer.testing import CliRunner

from mstk import jobs, stains
from mstk.cli.main import app
from mstk.config.plan import TrainingPlan
from mstk.errors import InputError
from mstk.images import pyramids, slides
from mstk.images.slides import Slide
from mstk.stains import Stains
from tests.helpers import contents
from tests.planar import load_picture, save_picture
from tests.stains.mixtures import DAB, E, H, angles, tiles, unit

OTHER = unit([(0.55, 0.75, 0.37), (0.15, 0.9, 0.25)])


def mstk(*arguments):
    return CliRunner().invoke(app, ["stains", *map(str, arguments)], catch_exceptions=False)


def picture(rows=(H, E), side=96, **options):
    return tiles(rows, count=1, side=side, **options)[0].transpose(1, 2, 0)


def test_estimate_writes_the_stain_file_and_three_figures(tmp_path):
    for seed in range(3):
        save_picture(tmp_path / "tiles" / f"{seed}.png", picture((H, E, DAB), seed=seed))
    save_picture(tmp_path / "tiles" / "glass.jpg", np.full((96, 96, 3), 255, np.uint8))
    result = mstk("estimate", tmp_path / "tiles", "--out", tmp_path / "s.json", "--count", 3)
    assert "from 3 tile(s) with tissue. 1 blank tile(s)" in result.stderr
    assert [line.split()[0] for line in result.stdout.splitlines()] == [
        "dab",
        "haematoxylin",
        "eosin",
        "white",
    ]
    rows = np.array(json.loads((tmp_path / "s.json").read_text())["stains_to_rgb"])
    assert angles(rows, (H, E, DAB)).max() < 1
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1)
    for name in ("chromaticity", "ranges", "mixture"):
        assert load_picture(tmp_path / f"s_{name}.png").std() > 10


def test_separate_writes_concentrations_and_each_stain_alone(tmp_path):
    densities = np.random.default_rng(0).uniform(0, 1, (40, 600, 2))
    light = np.uint8(255 * np.exp(-densities @ unit([H, E])) + 0.5)
    path = save_picture(tmp_path / "a.b.png", light)
    assert mstk("separate", path, "--stains", "HE", "--out", tmp_path / "out").exit_code == 0
    maps = tifffile.imread(tmp_path / "out/a.b_concentrations.tif")
    np.testing.assert_allclose(maps[..., :2] * np.log(1e6), densities, atol=0.03)
    eosin = 255 * np.exp(-densities[..., 1:] * unit(E))
    np.testing.assert_allclose(load_picture(tmp_path / "out/a.b_eosin.png"), eosin, atol=5)


def test_augment_repeats_by_its_seed_and_zero_offsets_change_nothing(tmp_path):
    path = save_picture(tmp_path / "a.png", picture())
    for name, seed in (("first", 0), ("again", 0), ("again", 0), ("other", 1)):
        jobs.augment_stains(path, out=tmp_path / name, stains="he", copies=2, seed=seed)
    first, again, other = (contents(tmp_path / name) for name in ("first", "again", "other"))
    assert first == again
    assert len({*first.values(), *other.values()}) == 4
    assert mstk("augment", path, "--offsets", "0,0", "--out", tmp_path / "same.png").exit_code == 0
    assert np.array_equal(load_picture(tmp_path / "same.png"), picture())


@pytest.mark.parametrize("target", ["target.png", "target.json"])
def test_normalize_makes_a_tile_look_like_the_target(target, tmp_path):
    expected = picture()
    jobs.estimate_stains(
        save_picture(tmp_path / "target.png", expected), out=tmp_path / "target.json", figures=False
    )
    weaker = np.uint8(255 * (picture(OTHER) / 255) ** 0.8 + 0.5)
    path = save_picture(tmp_path / "a.png", weaker)
    assert mstk("normalize", path, "--stains", tmp_path / target, "--out", tmp_path).exit_code == 0
    assert abs(weaker - expected.astype(int)).mean() > 10
    assert abs(load_picture(tmp_path / "a_normalized.png") - expected.astype(int)).mean() < 1.5


@pytest.mark.parametrize(
    "layout",
    [
        {"tile": (240, 240), "compression": "zlib"},
        {"rowsperstrip": 50},
        {"ome": True, "tile": (256, 256)},
    ],
)
def test_a_slide_is_streamed_into_a_tiled_pyramid_without_its_text(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(pyramids, "_SMALLEST_SIDE", 100)
    monkeypatch.setattr(slides, "_MOST_WHOLE_PIXELS", 10**5)
    pixels, real, read = picture(OTHER, side=1100)[:, :701], Slide.read, []
    path = tmp_path / ("s[1].ome.tif" if "ome" in layout else "s[1].tif")
    text = {"artist": "Patient"}
    tifffile.imwrite(
        path, pixels, resolution=(4e4, 2e4), resolutionunit="centimeter", metadata=text, **layout
    )
    monkeypatch.setattr(Slide, "read", lambda *a: read.append((x := real(*a)).size) or x)
    Stains.of(OTHER).save(tmp_path / "own.json")
    jobs.normalize_stains(path, out=tmp_path, stains="he", source=tmp_path / "own.json")
    assert max(read) < pixels.size / 2
    expected = stains.normalize(
        pixels.transpose(2, 0, 1)[None], Stains.of(OTHER), Stains.load("he")
    )
    with TiffSlide(open(tmp_path / "s[1]_normalized.tif", "rb")) as slide:  # noqa: PTH123
        assert slide.level_dimensions == ((701, 1100), (176, 275), (44, 69))
        assert (slide.properties["tiffslide.mpp-x"], slide.properties["tiffslide.mpp-y"]) == (
            0.25,
            0.5,
        )
        assert all(page.is_tiled for page in slide.ts_tifffile.pages)
        whole, quarter, _ = (page.asarray() for page in slide.ts_tifffile.pages)
    assert np.array_equal(whole, expected[0].permute(1, 2, 0))
    means = whole[:, :700].reshape(275, 4, 175, 4, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(quarter[:, :175], means, atol=1)
    assert b"Patient" not in (tmp_path / "s[1]_normalized.tif").read_bytes()


def test_reading_stops_at_enough_tissue(tmp_path, caplog):
    tifffile.imwrite(tmp_path / "s.tif", picture(side=1024), tile=(256, 256))
    caplog.set_level("INFO", "mstk")
    found = jobs.estimate_stains(tmp_path / "s.tif", out=tmp_path, max_tiles=4, figures=False)
    assert "from 4 tile(s)" in caplog.text
    assert found.names == Stains.load(tmp_path / "stains.json").names


def test_one_bad_image_costs_only_itself(tmp_path):
    images = {
        "good.png": picture(),
        "grey.png": picture()[..., 0],
        "glass.png": 0 * picture() + 250,
    }
    paths = [save_picture(tmp_path / name, pixels) for name, pixels in images.items()]
    tifffile.imwrite(
        cut := tmp_path / "cut.tif", picture(side=600), tile=(256, 256), compression="zlib"
    )
    cut.write_bytes(cut.read_bytes()[:300_000])
    result = mstk("augment", *paths, cut, "--out", tmp_path / "out")
    assert result.exit_code == 1
    for fault in (
        "grey.png is a grey image",
        "glass.png: There is no tissue",
        "cut.tif cannot be read",
    ):
        assert fault in result.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good_augmented-1.png"]
    assert mstk("augment", paths[1], "--out", tmp_path / "out").exit_code == 2


def test_a_folder_keeps_its_name_its_slides_are_apart_and_a_bad_tile_is_skipped(tmp_path):
    folder = tmp_path / "cohort"
    save_picture(folder / "t.png", picture())
    (folder / "junk.png").write_text("no picture")
    tifffile.imwrite(
        folder / "ihc.ome.tif",
        picture((H, DAB)),
        tile=(32, 32),
        metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5},
    )
    result = jobs.separate_stains(folder, out=tmp_path / "out")
    assert list(result.failures) == [folder / "junk.png"]
    assert sorted(path.name for path in (tmp_path / "out/cohort").iterdir()) == [
        "ihc_concentrations.tif", "ihc_dab.tif", "ihc_haematoxylin.tif",
        "t_concentrations.tif", "t_eosin.png", "t_haematoxylin.png",
    ]  # fmt: skip
    with tifffile.TiffFile(tmp_path / "out/cohort/ihc_concentrations.tif") as file:
        assert json.loads(file.pages[0].description)["channels"] == [
            "dab",
            "haematoxylin",
            "residual",
        ]
        assert file.pages[0].resolution == (4e4, 2e4)


def test_one_stain_in_a_jpeg_is_not_taken_for_two(tmp_path):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(256, 256, 1)), 2)
    light = 255 * np.exp(-np.maximum(field / field.std(), 0) * unit(H))
    with pytest.raises(InputError, match="cannot be told apart"):
        jobs.estimate_stains(save_picture(tmp_path / "h.jpg", np.uint8(light)), out=tmp_path)


def test_nothing_of_the_users_is_overwritten(tmp_path):
    path, twin = (save_picture(tmp_path / folder / "a.png", picture()) for folder in ("in", "twin"))
    save_picture(tmp_path / "a_normalized.png", picture(seed=1))
    (tmp_path / "mine.json").write_text(json.dumps({"stains_to_rgb": [H, E]}))
    before = contents(tmp_path)
    for images, out, message in (
        (path, path, "is an input"),
        (path, tmp_path, "did not write it"),
        ([path, twin], tmp_path / "out", "Several images"),
        (path.parent, path.parent / "out", "read as an input next time"),
        (path, tmp_path / "a.jpg", "Give a folder, or a"),
    ):
        with pytest.raises(InputError, match=message):
            jobs.normalize_stains(images, out=out, stains="he")
    with pytest.raises(InputError, match="did not write it"):
        jobs.estimate_stains(path, out=tmp_path / "mine.json")
    assert contents(tmp_path) == before


def test_a_recipe_keeps_its_stains_and_learns_from_tiles(tmp_path):
    for seed in range(3):
        generator = np.random.default_rng(seed)
        nuclei = np.kron(generator.random((6, 6)) < 0.3, np.ones((8, 8), bool))
        light = 255 * np.exp(-np.dstack([nuclei, generator.random(nuclei.shape)]) @ OTHER)
        save_picture(tmp_path / f"tiles/{seed}.png", np.uint8(light))
        save_picture(tmp_path / f"tiles/{seed}_mask.png", nuclei)
    Stains.of(OTHER).save(tmp_path / "s.json")
    changes = {
        "stains.colours": str(tmp_path / "s.json"),
        "patches.size": 32,
        "network.widths": [8, 8],
    }
    options = {"config": "tiles", "members": 1, "steps": 80, "examples": 0}
    model = jobs.train(tmp_path / "tiles", out=tmp_path / "model", overrides=changes, **options)
    assert model.training.validation_ndsc[0] > 0.8
    (tmp_path / "s.json").unlink()
    options |= {"config": tmp_path / "model/recipe.yaml", "steps": 1}
    jobs.train(tmp_path / "tiles", out=tmp_path / "again", **options)
    np.testing.assert_allclose(
        TrainingPlan.load(tmp_path / "again").recipe.stains.colours.matrix[:2], OTHER
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("CMU-1-Small-Region.svs", ["haematoxylin", "eosin"]),
        ("he_OS-1-detail.ome.tif", ["haematoxylin", "eosin"]),
        ("ihc_fhl2_colon.png", ["dab", "haematoxylin"]),
        ("ihc_ki67_OS-2-ndpi.ome.tif", ["dab", "haematoxylin"]),
    ],
)
def test_real_slides_give_the_right_stains(name, expected, data, tmp_path):
    found = jobs.estimate_stains(data / "histopathology" / name, out=tmp_path, figures=False)
    assert list(found.names[:2]) == expected
    # Scanned eosin is far redder than Ruifrok and Johnston's. This one is Macenko's usual target.
    known = {"haematoxylin": [H], "eosin": [E, (0.2159, 0.8012, 0.5581)], "dab": [DAB]}
    for name, row in zip(expected, found.matrix, strict=False):
        nearness = {key: angles([row], rows).min() for key, rows in known.items()}
        assert nearness.pop(name) < min(17, *nearness.values())
