import random
from collections import Counter

import pytest

from mstk.runner.backlog import Backlog


@pytest.mark.parametrize("seed", range(20))
def test_only_deadly_items_are_lost_and_no_worker_is_overloaded(seed):
    generator = random.Random(seed)
    count, at_once = generator.randint(1, 300), generator.randint(1, 3)
    cores = {f"w{n}": generator.randint(1, 4) for n in range(generator.randint(1, 5))}
    deadly = set(generator.sample(range(count), min(count, 3)))
    backlog, running, done, lost = Backlog(count, at_once), [], [], []
    while backlog or running:
        running += list(backlog.deal(cores, running))
        loads = Counter(batch.worker for batch in running)
        assert all(load <= min(at_once, cores[worker]) for worker, load in loads.items())
        batch = generator.choice(running)
        reached = batch.items[: generator.randint(1, len(batch.items))]
        if deadly.intersection(reached):
            for each in [other for other in running if other.worker == batch.worker]:
                running.remove(each)
                lost += backlog.lose(each)
        else:
            running.remove(batch)
            backlog.finish(batch, len(reached), is_full=reached != batch.items)
            done += reached
    assert sorted(lost) == sorted(deadly)
    assert sorted(done) == sorted(set(range(count)) - deadly)
