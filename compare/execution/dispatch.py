"""Keep a pool busy with batches of episodes, and outlast the death of its workers."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from queue import Empty, SimpleQueue

from compare.execution.jobs import Row, failure
from compare.execution.workers import Job, Outcome, Pool, WorkerDied
from tasks import InputError
from tasks.errors import explain

BATCH_SECONDS = 0.1  # shorter episodes travel together, or sending would cost more than running
PATIENCE = 5.0  # seconds without a result, before the pool is asked whether it is stuck
DIED = InputError("it killed its worker, again when run alone; it crashes, or needs more memory")


def dispatch(waiting: deque[Job], pool: Pool) -> Iterator[list[Row]]:
    """The rows of each job, in the order in which they finish. Jobs may be added meanwhile."""
    suspects = deque[Job]()
    seconds: dict[int, float] = {}  # of each pairing's last episode
    under_way: dict[Future[list[Outcome]], list[Job]] = {}
    finished: SimpleQueue[Future[list[Outcome]]] = SimpleQueue()

    def send(batch: list[Job]) -> None:
        future = pool.submit(batch)
        under_way[future] = batch
        future.add_done_callback(finished.put)

    while waiting or suspects or under_way:
        # What a dead worker took with it runs again one at a time, to find out which is to blame.
        if alone := bool(suspects and not under_way):
            send([suspects.popleft()])
        while waiting and not (alone or suspects) and len(under_way) < pool.room():
            send(_next_batch(waiting, seconds))
        batch = under_way.pop(future := _next_finished(finished, pool))
        try:
            outcomes = pool.result(future)
        except WorkerDied:
            if alone:
                yield [key | failure(DIED) for key in batch[0][0].keys(batch[0][1])]
            else:
                suspects += batch
        except InputError:
            raise
        except Exception as error:  # an episode's own errors come back as rows
            raise InputError(
                f"a worker cannot run the episodes ({explain(error)}); install the same planlab "
                "and libraries on every machine"
            ) from error
        else:
            for (pairing, _), (rows, took) in zip(batch, outcomes, strict=True):
                seconds[id(pairing)] = took
                yield rows


def _next_finished(
    finished: "SimpleQueue[Future[list[Outcome]]]", pool: Pool
) -> "Future[list[Outcome]]":
    while True:
        try:
            return finished.get(timeout=PATIENCE)
        except Empty:
            pool.check()


def _next_batch(waiting: deque[Job], seconds: dict[int, float]) -> list[Job]:
    """One episode, or as many as are known to fit into `BATCH_SECONDS`."""
    batch: list[Job] = []
    total = 0.0
    while waiting:
        total += seconds.get(id(waiting[0][0]), BATCH_SECONDS)
        if batch and total > BATCH_SECONDS:
            break
        batch.append(waiting.popleft())
    return batch
