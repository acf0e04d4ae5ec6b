"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Cases = Annotated[Path, Argument(metavar="CASES", help="A case table, a list, or a folder.")]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder from train or import.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Split = Annotated[str | None, Option(metavar="NAME", help="Use only the rows of this split.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    str, Option(metavar="auto|float32", help="auto uses bfloat16 where the hardware has it.")
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Share the work among so many processes, or SLURM jobs.")
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS|FILE", help="A Dask scheduler, or a file of SLURM settings."),
]
Flips = Annotated[bool | None, Option(help="Average over the mirror images that training used.")]
Maps = Annotated[
    str | None, Option(metavar="mi,ddu", help="Voxel or lesion measures to write as images too.")
]
Threshold = Annotated[float | None, Option(help="Default: the results' own, or 0.5.")]
ModelThreshold = Annotated[float | None, Option(help="Default: the model's.")]
MinSize = Annotated[int | None, Option(metavar="VOXELS", help="Default: the results' own, or 3.")]
Connectivity = Annotated[
    int | None, Option(metavar="6|18|26", help="Default: the results' own, or 18.")
]
LargestRegion = Annotated[
    bool | None, Option(help="Keep only each class's largest lesion, and fill its holes.")
]
Weights = Annotated[
    str | None, Option(metavar="best|final", help="The epoch's weights. Default: the recipe's.")
]
Examples = Annotated[int | None, Option(metavar="N", help="The cases to draw in examples.png.")]
Classes = Annotated[
    str | None,
    Option(metavar="1,2,4", help="The label values or names of another program's classes."),
]
By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Also summarise by this column's groups. May be repeated."),
]
NdscR = Annotated[float, Option(help="The lesion share to which nDSC normalises.")]
MatchIou = Annotated[float, Option(help="The least IoU of a pair in the matched_* scores.")]
ToleranceMm = Annotated[float, Option(help="The distance that surface Dice forgives.")]
