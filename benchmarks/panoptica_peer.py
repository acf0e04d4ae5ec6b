"""Times panoptica on pairs of masks, and prints its scores. It runs in panoptica's environment."""

import json
import statistics
import sys
import timeit
from functools import partial

import numpy as np
import panoptica

SCORES = ("tp", "fp", "fn", "rq", "prec", "rec", "global_bin_dsc")


def score(evaluator: panoptica.Panoptica_Evaluator, masks: np.ndarray) -> dict[str, float]:
    result = evaluator.evaluate(*masks, result_all=False, verbose=False)["ungrouped"]
    return {name: float(getattr(result, name)) for name in SCORES}


def main(paths: list[str]) -> None:
    # Asked for no more than it needs to match lesions, so that it is at its fastest.
    evaluator = panoptica.Panoptica_Evaluator(
        expected_input=panoptica.InputType.SEMANTIC,
        instance_approximator=panoptica.ConnectedComponentsInstanceApproximator(),
        instance_matcher=panoptica.NaiveThresholdMatching(matching_threshold=0.5),
        instance_metrics=[panoptica.Metric.IOU],
    )
    results = []
    for path in paths:
        work = partial(score, evaluator, np.load(path))
        scores = work()
        results.append([statistics.median(timeit.repeat(work, number=1, repeat=5)), scores])
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1:])
