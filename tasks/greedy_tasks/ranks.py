"""Trains a spec's missing layers into the store, each one across the ranks of a torchrun job."""

import os
from dataclasses import replace

import torch
import torch.distributed as dist

from greedy_core.errors import InputError
from greedy_core.spec import Spec
from greedy_core.training.ranks import DistributedRanks
from greedy_core.training.session import Session
from greedy_infra.store import open_store

from .cache import StoredCheckpoints, device, finished, job_for, resolved_layers, train_once
from .data import prepare_data
from .records import Job, Json, LayerRecord
from .train import fit_layer


def train_on_ranks(spec: Spec) -> Json | None:
    """Every rank calls this. The first gets the result."""
    if "LOCAL_RANK" not in os.environ:
        raise InputError(
            "This command runs under torchrun: torchrun --nproc-per-node 2 --no-python greedy distribute SPEC"
        )
    data = prepare_data(spec)
    layers = resolved_layers(spec, data)
    if any(getattr(layer, "centring", False) for layer in layers):
        raise InputError("`centring` needs each whole batch in one process. Remove it, or use `greedy run`.")
    place = device()
    if place.type == "cuda":
        torch.cuda.set_device(place := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    dist.init_process_group("nccl" if place.type == "cuda" else "gloo")
    results: list[Json] = []
    for settings in layers:
        job = job_for(settings, data, tuple(result["digest"] for result in results), spec.seed)
        trained = _lead(job, place) if dist.get_rank() == 0 else _follow(job, place)
        dist.barrier()
        record = finished(LayerRecord, job)
        if record is None:
            raise InputError("The ranks see different stores. Give them all the same GREEDY_STORE.")
        results.append({"digest": record.weights.digest, "reused": not trained})
    result = {"layers": results} if dist.get_rank() == 0 else None
    dist.destroy_process_group()
    return result


def _lead(job: Job, place: torch.device) -> bool:
    def train(session: Session) -> bytes:
        _announce(True, place)
        return fit_layer(job, replace(session, device=place, ranks=DistributedRanks()))

    # Only under the layer's lock is it certain whether there is anything to train.
    return train_once(LayerRecord, job, train, None) or _announce(False, place)


def _follow(job: Job, place: torch.device) -> bool:
    if needed := _announce(False, place):
        # All ranks hold the same weights, so these read the first rank's checkpoints and are never due to write.
        checkpoints = StoredCheckpoints(open_store().bucket, job.key)
        fit_layer(job, Session(place, checkpoints, checkpoint_seconds=float("inf"), ranks=DistributedRanks()))
    return needed


def _announce(needed: bool, place: torch.device) -> bool:
    """The first rank's word on whether to train."""
    word = torch.tensor(int(needed), device=place)
    dist.broadcast(word, src=0)
    return bool(word)
