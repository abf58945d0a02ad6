"""Workers on a Ray cluster. A call carries addresses in the store, and its result is a few counts."""

import logging
import os
import pickle
import socket
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import ray
from ray import exceptions

from elmod_assets.errors import ElmodError
from elmod_assets.store.processes import ONE_THREAD, Crashed

_CONNECT_SECONDS = 10
_RETRIES = 3  # of a call whose worker or node has died


def _call(pickled: bytes) -> Any:
    os.environ.update(ONE_THREAD)  # before unpickling imports the libraries that read it
    return pickle.loads(pickled)()


def _connect(address: str) -> None:
    if not ray.is_initialized():
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            host, _, port = address.rpartition("/")[2].rpartition(":")
            if port.isdecimal():  # Ray would try for many minutes, without a word
                socket.create_connection((host, int(port)), _CONNECT_SECONDS).close()
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, RuntimeError, ValueError, ray.exceptions.AuthenticationError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise ElmodError(
                f"The Ray cluster at {address} cannot be reached ({cause}); start it, or change `ray` with "
                "`elmod deploy`."
            ) from None


def cores(address: str) -> int:
    _connect(address)
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def run[T](
    calls: Sequence[Callable[[], T]], address: str, workers: int | None, wants_gpu: bool
) -> Iterator[tuple[int, T | Crashed]]:
    _connect(address)
    gpus = int(wants_gpu and "GPU" in ray.cluster_resources())
    # Ray would otherwise start a new worker, and load the model again, for each call on a GPU.
    remote = ray.remote(max_retries=_RETRIES, num_gpus=gpus, max_calls=0)(_call)
    waiting, running = enumerate(calls), dict[Any, int]()
    try:
        while True:
            # More than there are cores, which also lets an autoscaler see the demand.
            room = workers or 2 * int(ray.cluster_resources().get("CPU", 0)) + 2
            for position, call in islice(waiting, max(0, room - len(running))):
                running[remote.remote(ray.cloudpickle.dumps(call))] = position
            if not running:
                return
            (done,), _ = ray.wait(list(running))
            try:
                result = ray.get(done)
            except exceptions.RayTaskError as error:
                raise error.cause from error
            except exceptions.RayError:
                result = Crashed()
            yield running.pop(done), result
    finally:
        for reference in running:
            ray.cancel(reference)
