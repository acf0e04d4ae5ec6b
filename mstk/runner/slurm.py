"""Workers as SLURM jobs."""

import logging
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Client, Security
from distributed.deploy.spec import ProcessInterface

from mstk.config.cluster import Slurm
from mstk.errors import InputError
from mstk.runner.dask_settings import OWN_CLUSTER, SCHEDULER

logger = logging.getLogger(__name__)


@contextmanager
def slurm_workers(settings: Slurm) -> Iterator[Client]:
    """Submit a job for each worker, and cancel them afterwards. Only they get the new TLS key."""
    logs, refusals = settings.logs.expanduser().absolute(), list[str]()
    if re.search(r"[^\w/.+@,=:-]", str(logs)):  # dask-jobqueue writes it into a script, unquoted.
        raise InputError(f"The workers' logs would go to '{logs}'. Give 'logs' a plainer path.")
    logs.mkdir(parents=True, exist_ok=True)
    pages = SCHEDULER["dashboard_address"]

    class Job(SLURMJob):
        async def start(self) -> None:
            try:
                await super().start()
            except (OSError, RuntimeError) as error:  # Dask would only log it, and wait for ever.
                refusals.append(str(error).rpartition("stderr:")[2].strip())
                await ProcessInterface.start(self)

    with (
        dask.config.set(OWN_CLUSTER),
        _new_key(logs) as security,
        SLURMCluster(
            job_cls=Job,  # type: ignore[arg-type]  # It is annotated as an instance.
            cores=settings.cores,
            processes=1,
            memory=settings.memory,
            walltime=settings.walltime,
            queue=settings.partition,
            account=settings.account,
            interface=settings.interface,
            job_name="mstk",
            job_extra_directives=["--gpus=1"] * settings.gpus + list(settings.sbatch),
            job_script_prologue=list(settings.setup),
            python=shlex.quote(str(Path(settings.python or sys.executable).expanduser())),
            log_directory=str(logs),
            security=security,
            scheduler_options=SCHEDULER,
            # SLURM holds a job to its memory. Dask would end the worker before that is used up.
            worker_extra_args=[
                "--memory-limit=0",
                "--no-dashboard",
                f"--dashboard-address={pages}",
            ],
            silence_logs="critical",
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.scale(jobs=settings.workers)
        while len(cluster.workers) < settings.workers:
            time.sleep(0.1)
        if len(refusals) == settings.workers:
            raise InputError(f"sbatch took no job ({refusals[0]}). Check the SLURM settings.")
        if refusals:
            logger.warning("sbatch refused %d of the jobs: %s", len(refusals), refusals[0])
        # This replaces workers whose time has run out.
        cluster.adapt(minimum_jobs=settings.workers, maximum_jobs=settings.workers)
        logger.info("The workers are in SLURM's queue, and log to %s.", logs)
        yield client


@contextmanager
def _new_key(within: Path) -> Iterator[Security]:
    """The workers read it from a folder that only its owner can open, which goes with the job."""
    made = Security.temporary().get_tls_config_for_role("worker")
    with tempfile.TemporaryDirectory(prefix="key-", dir=within) as folder:
        files = {part: Path(folder, part) for part in ("cert", "key")}
        for part, path in files.items():
            path.write_text(made[part])
        roles = ("scheduler", "worker", "client")
        paths: dict[str, Any] = {
            f"tls_{role}_{part}": str(files[part]) for role in roles for part in files
        }
        yield Security(require_encryption=True, tls_ca_file=str(files["cert"]), **paths)
