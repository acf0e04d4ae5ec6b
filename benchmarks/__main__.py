"""Times mstk beside its peers, and prints ratios. Keep the machine otherwise idle."""

import argparse
import compileall
import os
import tempfile
from pathlib import Path

import mstk
from benchmarks import (
    alignment,
    cohort,
    commands,
    explanation,
    gpu,
    lung,
    matching,
    nodule_networks,
    planar,
    prediction,
    radiomics,
    report,
    stains,
    training,
    uncertainty,
)
from benchmarks.measure import apart, describe_machine

SUITES = {
    "commands": commands.run,
    "prediction": prediction.run,
    "slices": planar.run_slices,
    "photographs": planar.run_photographs,
    "training": training.run,
    "uncertainty": uncertainty.run,
    "matching": matching.run,
    "radiomics": radiomics.run,
    "explanation": explanation.run,
    "report": report.run,
    "stains": stains.run,
    "lung": lung.run,
    "nodules": nodule_networks.run,
    "alignment": alignment.run,
    "cohort": cohort.run,
    "small-cases": cohort.run_small,
    "gpu": gpu.run,
    "gpu-training": gpu.run_training,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmark.sh", description=__doc__)
    parser.add_argument("--only", choices=SUITES, help="run one suite")
    parser.add_argument("--rounds", type=int, default=3, help="times to run each contender")
    parser.add_argument("--work", type=Path, help="keep models and peers here, for the next run")
    options = parser.parse_args()
    data = Path(os.environ.get("MSTK_DATA", "")).resolve()
    if not (data / "ms" / "one_site.csv").is_file():
        parser.error("set MSTK_DATA to the data folder that docs/development.md describes")
    compileall.compile_dir(Path(mstk.__file__).parent, quiet=1)  # as pip does for a wheel
    apart(describe_machine)
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        for name, run in SUITES.items():
            if options.only in (None, name):
                run(data, work, options.rounds)


if __name__ == "__main__":
    main()
