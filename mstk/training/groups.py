"""Which members train side by side."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import as_completed
from dataclasses import dataclass
from typing import TypeVar

from mstk.config.recipe import Recipe
from mstk.networks.backend import Backend
from mstk.networks.lanes import lane_count, open_lanes
from mstk.training.team import ALONE, Team

T = TypeVar("T")

# All lanes' batches together hold no more than this, or about 3 GB with the published network.
_MOST_BATCH_VOXELS = 16_000_000


@dataclass(frozen=True)
class Group:
    """Members that train `lanes` at a time."""

    members: range
    lanes: int

    def run(self, work: Callable[[int], T], stop: threading.Event) -> list[T]:
        """Do `work` for each member. On an error or Ctrl-C, `stop` is set for the others to see."""
        if self.lanes == 1:
            return [work(member) for member in self.members]
        with open_lanes(self.lanes) as pool:
            try:
                futures = [pool.submit(work, member) for member in self.members]
                return [future.result() for future in as_completed(futures)]
            except BaseException:
                stop.set()
                raise


def member_groups(recipe: Recipe, backend: Backend, team: Team = ALONE) -> Iterator[Group]:
    """Groups that keep every core busy: on 2 cores, members 1 to 4 in pairs and then 5 alone.

    They do not depend on which members are done, since a member's threads decide its rounding.
    """
    waiting, most = range(1, recipe.members + 1), _MOST_BATCH_VOXELS // recipe.batch_voxels or 1
    most = most if team.size == 1 else 1
    while waiting:
        lanes = lane_count(min(len(waiting), most), backend)
        count = len(waiting) // lanes * lanes
        yield Group(waiting[:count], lanes)
        waiting = waiting[count:]
