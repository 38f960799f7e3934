"""Trains a spec's missing layers into the store, each one across the ranks of a torchrun job."""

import logging
import os
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

import torch
import torch.distributed as dist

from greedy_core.errors import InputError
from greedy_core.learners.base import LayerSettings
from greedy_core.spec import Spec
from greedy_core.stack import build_greedily
from greedy_core.training.device import choose_device
from greedy_core.training.ranks import DistributedRanks
from greedy_core.training.session import Session
from greedy_infra.retry import ServiceError
from greedy_infra.services import Services

from ..stored.checkpoints import StoredCheckpoints
from ..stored.data import prepare_data
from ..stored.jobs import finished, job_for, train_once
from ..stored.records import Job, Json, LayerRecord, StoredRows
from .devices import device_name
from .resolve import resolved_layers, without_harm
from .train import fit_layer

# The others wait while one rank prepares data or transforms it, which can far outlast NCCL's usual ten minutes.
# A rank that dies is noticed by torchrun, so little is lost by this.
PATIENCE = timedelta(days=7)
log = logging.getLogger("greedy")


def train_on_ranks(services: Services, spec: Spec, join_seconds: float) -> Json | None:
    """Every rank calls this. The first gets the result."""
    if "LOCAL_RANK" not in os.environ:
        raise InputError(
            "This command runs under torchrun: torchrun --nproc-per-node 2 --no-python greedy distribute SPEC"
        )
    if spec.warm_start:
        raise InputError("`distribute` trains layers from new weights.\nSet warm_start to false, or use `greedy run`.")
    meeting = _meet(join_seconds)
    data = prepare_data(services.store, spec)
    learners = resolved_layers(services.store, without_harm(services.store, spec, data)[0], data)
    for number, learner in enumerate(learners, start=1):
        if not learner.distributable:
            raise InputError(
                f"layer {number} needs each whole batch in one process, as `centring`, `temperatures` and "
                "`pooling` do.\n"
                "Change its settings, or use `greedy run`."
            )

    place = choose_device(card=int(os.environ["LOCAL_RANK"]))
    if place.type == "cuda":
        torch.cuda.set_device(place)
    log.info("rank %d runs on %s", meeting.rank, device_name(place))
    backend = "nccl" if place.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=meeting.store, rank=meeting.rank, world_size=meeting.size, timeout=PATIENCE)
    layers = build_greedily(learners, StoredRows(data, spec.seed), _RankBuilder(services, place))
    result = {"layers": layers} if dist.get_rank() == 0 else None
    dist.destroy_process_group()
    return result


class _Meeting(NamedTuple):
    store: dist.Store  # PyTorch's own, through which the ranks find each other
    rank: int
    size: int


def _meet(seconds: float) -> _Meeting:
    """Wait for every rank to start. The process group's own limit can't do this, since it must allow for slow work."""
    limit = timedelta(seconds=seconds)
    try:
        shared, rank, size = next(dist.rendezvous("env://", timeout=limit))
        # torchrun keeps its store when it restarts the ranks.
        store = dist.PrefixStore(f"greedy/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", shared)
        store.set(f"joined/{rank}", "")
        store.wait([f"joined/{other}" for other in range(size)], limit)
    except dist.DistError:
        raise ServiceError(
            f"Not all {os.environ['WORLD_SIZE']} ranks joined within {seconds:g} s.\n"
            "Check that each has started and can reach MASTER_ADDR, or raise --join-timeout."
        ) from None
    store.set_timeout(PATIENCE)
    return _Meeting(store, rank, size)


@dataclass(frozen=True)
class _RankBuilder:
    """The builder that trains each layer together with the other ranks. The first rank stores it."""

    services: Services
    place: torch.device

    def fit(self, learner: LayerSettings, rows: StoredRows) -> Json:
        job = job_for(learner, rows)
        trained = self._lead(job) if dist.get_rank() == 0 else self._follow(job)
        dist.barrier()
        record = finished(self.services.store, LayerRecord, job)
        if record is None:
            raise InputError("The ranks see different stores. Give them all the same GREEDY_STORE.")
        return {"digest": record.weights.digest, "reused": not trained}

    def transform(self, encoder: Json, rows: StoredRows) -> StoredRows:
        return rows.then(encoder["digest"])

    def _lead(self, job: Job) -> bool:
        def train(session: Session) -> bytes:
            self._announce(True)
            shared = replace(session, device=self.place, ranks=DistributedRanks())
            return fit_layer(self.services.store, job, shared)

        # Only under the layer's lock is it certain whether there is anything to train.
        trained = train_once(self.services, LayerRecord, job, train, None)
        if not trained:
            self._announce(False)
        return trained

    def _follow(self, job: Job) -> bool:
        needed = self._announce(False)
        if needed:
            # All ranks hold the same weights, so these read the first rank's checkpoints and are never due to write.
            checkpoints = StoredCheckpoints(self.services.store.bucket, job.key)
            session = Session(self.place, checkpoints, checkpoint_seconds=float("inf"), ranks=DistributedRanks())
            fit_layer(self.services.store, job, session)
        return needed

    def _announce(self, needed: bool) -> bool:
        """Tell every rank whether there is anything to train. Only the first rank's word counts."""
        word = torch.tensor(int(needed), device=self.place)
        dist.broadcast(word, src=0)
        return bool(word)
