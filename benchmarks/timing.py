"""Times calls, in this process or in several that take turns."""

import math
import multiprocessing
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

Call: TypeAlias = Callable[[], Any]


def mean_time(call: Call, count: int) -> float:
    """Seconds per call over `count` calls, with the garbage collector left on."""
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def samples(call: Call, seconds: float, rounds: int = 5) -> list[float]:
    """Seconds per call in each of several rounds that take about `seconds` together, after a warm-up."""
    mean_time(call, 1)
    count = math.ceil(seconds / rounds / mean_time(call, 1))
    return [mean_time(call, count) for _ in range(rounds)]


class Failed(Exception):
    """A worker could not do as it was asked. The message says why, in one line."""

    @property
    def missing(self) -> bool:
        """Whether the cause is a package that is not installed."""
        return isinstance(self.__cause__, ModuleNotFoundError)


class Worker:
    """A long-lived process for one library, so that libraries share no threads and no allocator."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call `function` there and return its result."""
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(function, *args).result()
        except ModuleNotFoundError as error:
            raise Failed(f"{error.name} is not installed") from error
        except BrokenProcessPool as error:
            self.close()
            raise Failed("its process died") from error
        except Exception as error:
            raise Failed(f"{type(error).__name__}: {error}".splitlines()[0][:200]) from error

    def close(self) -> None:
        """End the process."""
        if self._pool:
            self._pool.shutdown()
        self._pool = None


_held: list[Call] = []


def hold(call: Call) -> None:
    """In a worker: make `call` the one that `race` times."""
    _held[:] = [call]


def _time_held(count: int) -> float:
    mean_time(_held[0], 1 + count // 8)  # wakes the threads and fills the caches
    return mean_time(_held[0], count)


@dataclass(frozen=True)
class Pace:
    """How long a race takes."""

    rounds: int
    seconds: float  # of a round, for the slowest worker
    pause: float  # before each turn, so that the last worker's threads stop spinning


QUICK = Pace(rounds=1, seconds=0.01, pause=0)


def race(workers: Mapping[str, Worker], pace: Pace) -> tuple[dict[str, float], dict[str, Failed]]:
    """Each worker's best time for its held call, and the reasons of those that failed.

    They take turns, so a busy moment hits them alike. All make the same number of calls, because a training
    step's cost can change as the model trains.
    """
    failures: dict[str, Failed] = {}

    def one_round(count: int) -> dict[str, float]:
        times = {}
        for name, worker in workers.items():
            if name not in failures:
                time.sleep(pace.pause)
                try:
                    times[name] = worker.run(_time_held, count)
                except Failed as error:
                    failures[name] = error
        return times

    count = math.ceil(pace.seconds / max(one_round(1).values(), default=1))
    rounds = [one_round(count) for _ in range(pace.rounds)]
    return {name: min(times[name] for times in rounds) for name in rounds[-1]}, failures
