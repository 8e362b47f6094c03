"""Training a network's stages in one run directory, each in its own folder with a completion marker."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from hydra.utils import instantiate
from omegaconf import DictConfig
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.loggers import Logger

from qusnet.arrays import pick_device
from qusnet.errors import InputError, unknown
from qusnet.files import write_json
from qusnet.nets.base import Classifier, Network
from qusnet.nets.fused import ClassicalClassifier
from qusnet.nets.store import MODEL_FILE, load_network, save_network
from qusnet.training.callbacks import LAST, AtomicCheckpoints, KeepBest
from qusnet.training.data import BatchData
from qusnet.training.one_pass import ClassicalTask, OnePass
from qusnet.training.tasks import ClassifierTask, MapTask, Task

DONE = "done.json"


def build(node: Any) -> Any:
    """Instantiate a config node with plain containers, which checkpoints and model files can hold."""
    return None if node is None else instantiate(node, _convert_="all")


def accelerator_of(config: DictConfig) -> str:
    """Lightning's own choices include Apple's MPS, which lacks the double precision that statistics need."""
    wanted = str(config.trainer.accelerator)
    if wanted == "auto":
        return pick_device("auto").type
    if wanted not in ("cpu", "cuda", "gpu"):
        raise InputError(f"trainer.accelerator is auto, cpu or cuda, not {wanted}: statistics need double precision")
    return pick_device("cpu" if wanted == "cpu" else "cuda").type


def device_of(config: DictConfig) -> torch.device:
    """Where work outside the trainer runs."""
    return pick_device(accelerator_of(config))


def init_sources(config: DictConfig) -> list[str]:
    """The models that `init` names."""
    return [config.init] if isinstance(config.init, str) else [str(source) for source in config.init or ()]


def initial_network(config: DictConfig) -> Network:
    """A new network, or the one that `init` names; further entries of `init` add the stages that they have trained."""
    if config.init is None:
        if "finetune" in config:
            raise InputError(
                "finetune= needs the model to start from: add init=RUN_DIRECTORY or a shipped model's name"
            )
        return build(config.model.network)
    network, *others = map(load_network, init_sources(config))
    for other in others:
        if (type(other), other.arguments) != (type(network), network.arguments):
            raise InputError("the models in init= are different networks, so their stages cannot be joined")
        for stage in other.trained:
            network.trainable(stage).load_state_dict(other.trainable(stage).state_dict())
            network.mark_trained(stage)
    return network


def planned_stages(config: DictConfig, network: Network) -> list[str]:
    wanted = (
        [config.stages]
        if isinstance(config.stages, str)
        else list(network.stages if config.stages is None else config.stages)
    )
    for stage in set(wanted) - set(network.stages):
        raise unknown("stage", stage, network.stages)
    lacking = [stage for stage in network.stages[:-1] if stage not in (*wanted, *network.trained)]
    if network.stages[-1] in wanted and lacking:
        raise InputError(
            f"stage {network.stages[-1]} builds on {' and '.join(lacking)}; train them too, or give init=EARLIER_RUN"
        )
    if not wanted and not network.trained:
        raise InputError("stages=[] only evaluates, so it needs init=RUN_DIRECTORY")
    return [stage for stage in network.stages if stage in wanted]


def _task_for(network: Network) -> type[Task]:
    if isinstance(network, ClassicalClassifier):
        return ClassicalTask
    return ClassifierTask if isinstance(network, Classifier) else MapTask


def train_stage(
    config: DictConfig,
    network: Network,
    stage: str,
    data: BatchData,
    folder: Path,
    logger_for: Callable[[Path], Logger],
) -> dict[str, Any]:
    """Train one stage, or pick it up where it stopped. Every rank ends with rank 0's best weights.

    Returns the stage's `history` and `best_epoch`.
    """
    if (folder / DONE).exists():
        network.load_state_dict(load_network(folder).state_dict())
        network.mark_trained(stage)
        return json.loads((folder / DONE).read_text("utf-8"))

    options = build(config.trainer) | {"accelerator": accelerator_of(config)}
    network.to(memory_format=torch.channels_last if options.pop("channels_last") else torch.contiguous_format)
    optimizer = build(config.model.optimizer)
    if optimizer and "finetune" in config:
        optimizer.keywords["lr"] *= config.finetune.rate
    kind = _task_for(network)
    task = kind(
        network, stage, data, optimizer, build(config.model.scheduler), build(config.augment), options.pop("compile")
    )
    keeper = KeepBest(folder, options.pop("patience"))
    if isinstance(task, OnePass):
        options.update(max_epochs=1, limit_train_batches=1, gradient_clip_val=None)
    if options["max_epochs"] < 1:
        raise InputError("trainer.max_epochs must be at least 1")
    if options["accelerator"] == "cpu" and options["num_nodes"] == 1 and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # gloo would otherwise listen on the machine's public address
    trainer = pl.Trainer(
        **options,
        logger=logger_for(folder),
        callbacks=[keeper, *([TQDMProgressBar()] if options["enable_progress_bar"] else [])],
        plugins=[AtomicCheckpoints()],
        num_sanity_val_steps=0,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
    trainer.fit(task, datamodule=data, ckpt_path=folder / LAST if (folder / LAST).exists() else None, weights_only=True)

    network.load_state_dict(trainer.strategy.broadcast(keeper.best_weights))
    network.mark_trained(stage)
    outcome = {"history": keeper.history, "best_epoch": keeper.best_epoch}
    if trainer.is_global_zero:
        save_network(network, folder / MODEL_FILE)
        write_json(folder / DONE, outcome)
    trainer.strategy.barrier()
    return outcome
