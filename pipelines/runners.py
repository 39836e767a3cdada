"""Runs a graph on the configured Beam runner, and brings its errors back as they were raised."""

import contextlib
import json
import logging
import math
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from shardwright.schemas import errors
from shardwright.schemas.config import Runner
from shardwright.transforms.monitor import Monitor

_LOCAL_RUNNERS = ("directrunner", "direct", "fnapirunner")
_REMOTE_ERROR = re.compile(rf"{errors.__name__}\.(\w+Error): (.+?)(?: \[while running .*)?$", re.MULTILINE)
_POLL_SECONDS = 0.1


def run_graph(
    add_steps: Callable[[Any], None],
    runner: Runner,
    flags: Sequence[str],
    workers: int | None,
    on_progress: Callable[[Monitor], None],
) -> None:
    import apache_beam as beam  # It takes seconds, so it waits until there is a job to run.

    options = _options(runner, flags, workers)
    name = options.view_as(beam.options.pipeline_options.StandardOptions).runner
    local = name.lower() in _LOCAL_RUNNERS
    with _quiet_beam(local):
        try:
            pipeline = beam.Pipeline(_local_runner(options) if local else None, options)
        except ValueError as error:
            problem = errors.printable(str(error).splitlines()[0])
            raise errors.ConfigError(f"runner {errors.quote(name)}: {problem}") from None
        monitor = Monitor.watch(pipeline)
        add_steps(pipeline)
        _run_in_background(pipeline, monitor, on_progress, local)
    if monitor.failure:
        raise _as_raised(monitor.failure[1])


def usable_cores() -> int:
    """The cores that this process may run on, within a container's CPU limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    group = Path("/sys/fs/cgroup")
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # No such limit, or "max".
            quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
            return min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def _options(runner: Runner, flags: Sequence[str], workers: int | None) -> Any:
    from apache_beam.options.pipeline_options import PipelineOptions

    configured = [f"--runner={runner.name}", f"--direct_num_workers={usable_cores()}"]
    for key, value in runner.options.items():
        for item in value if isinstance(value, list) else [value]:
            text = json.dumps(item) if isinstance(item, dict) else item
            configured += [] if item is False else [f"--{key}" if item is True else f"--{key}={text}"]
    if workers:
        configured.append(f"--direct_num_workers={workers}")
    return PipelineOptions([*configured, *flags])  # The last word wins.


def _local_runner(options: Any) -> Any:
    """The engine that DirectRunner falls back to. DirectRunner itself would first download Prism."""
    from apache_beam.portability.api import beam_provision_api_pb2
    from apache_beam.runners.portability.fn_api_runner.fn_runner import ExtendedProvisionInfo, FnApiRunner
    from apache_beam.runners.portability.portable_runner import JobServiceHandle

    encoded = JobServiceHandle.encode_pipeline_options(options.get_all_options())
    provision = beam_provision_api_pb2.ProvisionInfo(pipeline_options=encoded)
    return FnApiRunner(provision_info=ExtendedProvisionInfo(provision))


def _run_in_background(
    pipeline: Any, monitor: Monitor, on_progress: Callable[[Monitor], None], local: bool
) -> None:
    """Leaves this thread free to show progress and, on Ctrl-C, to stop local workers before cleaning up."""
    done = threading.Event()

    def run() -> None:
        try:
            state = pipeline.run().wait_until_finish()
            if state != "DONE":
                raise errors.ShardwrightError(f"the job ended as {state}. See the runner's log")
        except BaseException as error:
            monitor.fail(error, task=2**62)
        finally:
            done.set()

    threading.Thread(target=run, name="shardwright-job", daemon=True).start()
    try:
        while not done.wait(_POLL_SECONDS):
            on_progress(monitor)
    except BaseException as interruption:
        monitor.fail(interruption)
        if local:
            done.wait()
        raise
    on_progress(monitor)


def _as_raised(error: BaseException) -> BaseException:
    """Beam adds to the message of an error from a worker, or keeps only its text."""
    if isinstance(error, errors.ShardwrightError):
        message = str(error).partition(" [while running ")[0]
        return error if message == str(error) else type(error)(message)
    found = _REMOTE_ERROR.findall(str(error))
    return getattr(errors, found[-1][0])(found[-1][1]) if found else error


@contextlib.contextmanager
def _quiet_beam(local: bool) -> Iterator[None]:
    """The local runner warns that its workers don't run in parallel, though with these kernels they do."""
    logger, root = logging.getLogger("apache_beam"), logging.getLogger()
    level, placeholder = logger.level, logging.NullHandler()
    if local and level == logging.NOTSET:
        logger.setLevel(logging.CRITICAL)
    if local:  # Beam sets up logging for the whole program if it finds no handler.
        root.addHandler(placeholder)
    try:
        yield
    finally:
        logger.setLevel(level)
        root.removeHandler(placeholder)
