"""The commands for histology stains."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mstk.cli.console import reporting
from mstk.cli.options import Device
from mstk.cli.results import show_lines

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Unmix, augment and normalise histology stains.",
)

Images = Annotated[
    list[Path], Argument(metavar="IMAGES...", help="Slides, tiles, or folders of a slide's tiles.")
]
Out = Annotated[Path, Option(metavar="PATH", help="A folder, or the name of the only output.")]
OwnStains = Annotated[
    str | None, Option(metavar="FILE", help="A stain file, he, hdab or hed. Default: estimated.")
]
Count = Annotated[int, Option(metavar="2|3", help="The number of stains to estimate.")]
Offsets = Annotated[
    str, Option(metavar="LOW,HIGH", help="The range of offsets, or one for each stain in turn.")
]
JpegQuality = Annotated[
    int | None, Option(metavar="1-100", help="Compress TIFF outputs as JPEG. Default: lossless.")
]
_OFFSETS = "-0.05,0.05"


@app.command()
def estimate(
    images: Images,
    out: Annotated[Path, Option(metavar="PATH", help="The stain file (.json), or its folder.")],
    count: Count = 2,
    method: Annotated[
        str, Option(metavar="corrected|published", help="published stops at the cluster centres.")
    ] = "corrected",
    threshold: Annotated[float, Option(help="The mean optical density of tissue, at least.")] = 0.3,
    percentile: Annotated[float, Option(help="The quantile of the tiles' scores to keep.")] = 0.99,
    white: Annotated[
        str | None, Option(metavar="R,G,B", help="The colour of bare glass. Default: found.")
    ] = None,
    max_tiles: Annotated[int, Option(help="Stop after this many tiles with tissue.")] = 1000,
    offsets: Offsets = _OFFSETS,
    figures: Annotated[bool, Option(help="Draw the chromaticity, ranges and mixture.")] = True,
    device: Device = "auto",
) -> None:
    """Find the colours of the stains that all the images share."""
    from mstk import jobs
    from mstk.jobs.stains.estimation import describe_stains

    with reporting() as progress:
        found = jobs.estimate_stains(
            images,
            out=out,
            count=count,
            method=method,
            threshold=threshold,
            percentile=percentile,
            white=white,
            max_tiles=max_tiles,
            offsets=offsets,
            figures=figures,
            device=device,
            progress=progress,
        )
    show_lines(describe_stains(found))


@app.command()
def separate(
    images: Images,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    stains: OwnStains = None,
    count: Count = 2,
    jpeg_quality: JpegQuality = None,
    device: Device = "auto",
) -> None:
    """Write concentration maps, and a picture of each stain alone."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.separate_stains(
            images,
            out=out,
            stains=stains,
            count=count,
            jpeg_quality=jpeg_quality,
            device=device,
            progress=progress,
        )
    raise typer.Exit(int(bool(result.failures)))


@app.command()
def augment(
    images: Images,
    out: Out,
    stains: OwnStains = None,
    count: Count = 2,
    offsets: Offsets = _OFFSETS,
    factors: Annotated[str, Option(metavar="LOW,HIGH", help="Likewise, of factors.")] = "1,1",
    threshold: Annotated[float, Option(help="The least concentration that gets an offset.")] = 0.03,
    ramp: Annotated[float, Option(help="Fade offsets in over this share of the threshold.")] = 0.0,
    copies: Annotated[int, Option(help="The outputs for each image.")] = 1,
    seed: Annotated[int, Option(help="Another seed gives other amounts.")] = 0,
    jpeg_quality: JpegQuality = None,
    device: Device = "auto",
) -> None:
    """Write copies in which each stain is randomly stronger or weaker."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.augment_stains(
            images,
            out=out,
            stains=stains,
            count=count,
            offsets=offsets,
            factors=factors,
            threshold=threshold,
            ramp=ramp,
            copies=copies,
            seed=seed,
            jpeg_quality=jpeg_quality,
            device=device,
            progress=progress,
        )
    raise typer.Exit(int(bool(result.failures)))


@app.command()
def normalize(
    images: Images,
    out: Out,
    stains: Annotated[
        str, Option(metavar="FILE", help="The target: a stain file, an image, he, hdab or hed.")
    ],
    source: OwnStains = None,
    match_levels: Annotated[bool, Option(help="Match each stain's strength too.")] = True,
    jpeg_quality: JpegQuality = None,
    device: Device = "auto",
) -> None:
    """Write the images in another slide's stains."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.normalize_stains(
            images,
            out=out,
            stains=stains,
            source=source,
            match_levels=match_levels,
            jpeg_quality=jpeg_quality,
            device=device,
            progress=progress,
        )
    raise typer.Exit(int(bool(result.failures)))
