"""Training a network's stages in one run directory, each in its own folder with a completion marker."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from hydra.utils import instantiate
from omegaconf import DictConfig
from pytorch_lightning.callbacks import Callback, TQDMProgressBar
from pytorch_lightning.loggers import Logger

from qusnet.arrays import pick_device
from qusnet.errors import InputError, unknown
from qusnet.files import write_json
from qusnet.nets.base import Classifier, Network
from qusnet.nets.fused import ClassicalClassifier
from qusnet.nets.spectral import SpectralNet
from qusnet.nets.store import MODEL_FILE, load_network, save_network
from qusnet.report.training_curves import StageOutcome
from qusnet.training.callbacks import LAST, AtomicCheckpoints, KeepBest, ReplaySchedule
from qusnet.training.data import BatchData
from qusnet.training.one_pass import ClassicalTask, OnePass
from qusnet.training.tasks import ClassifierTask, MapTask, SpectralTask, Task
from qusnet.training.tracking import Tracker

DONE = "done.json"

_OWN_OPTIONS = ("patience", "channels_last", "compile")
"""The settings under `trainer` that are not Lightning's."""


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
    """The models that `init` names, or else `borrow`."""
    if config.init is None and config.get("borrow"):
        return [config.borrow]
    if isinstance(config.init, str):
        return [config.init]
    return [str(source) for source in config.init or ()]


def _with_borrowed_weights(network: Network, source: str | None) -> Network:
    """Its layers start as those of another model wherever their names and shapes agree."""
    if source is None:
        return network
    own = network.state_dict()
    theirs = load_network(source).state_dict()
    shared = {name: values for name, values in theirs.items() if name in own and own[name].shape == values.shape}
    if not shared:
        raise InputError(f"borrow={source} has no layer in common with a {type(network).__name__}")
    network.load_state_dict(shared, strict=False)
    return network


def _as_started(network: Network, folder: Path) -> Network:
    """A stopped run goes on with its own network, even if a shipped model of another kind has since taken the name."""
    paths = [folder / stage / MODEL_FILE for stage in network.stages]
    for path in filter(Path.is_file, paths):
        own = load_network(path)
        if type(own) is not type(network) or own.arguments != network.arguments:
            return own
    return network


def initial_network(config: DictConfig, folder: Path) -> Network:
    """A new network, or the one that `init` names; further entries of `init` add the stages that they have trained."""
    if config.init is None:
        if "finetune" in config:
            raise InputError(
                "finetune= needs the model to start from: add init=RUN_DIRECTORY or a shipped model's name"
            )
        return _with_borrowed_weights(build(config.model.network), config.get("borrow"))
    network, *others = map(load_network, init_sources(config))
    for other in others:
        if type(other) is not type(network) or other.arguments != network.arguments:
            raise InputError("the models in init= are different networks, so their stages cannot be joined")
        for stage in other.trained:
            network.trainable(stage).load_state_dict(other.trainable(stage).state_dict())
            network.mark_trained(stage)
    return _as_started(network, folder)


def _wanted_stages(config: DictConfig, network: Network) -> list[str]:
    if config.stages is None:
        return list(network.stages)
    return [config.stages] if isinstance(config.stages, str) else list(config.stages)


def planned_stages(config: DictConfig, network: Network) -> list[str]:
    """The stages that the run trains, in the network's own order."""
    wanted = _wanted_stages(config, network)
    for stage in wanted:
        if stage not in network.stages:
            raise unknown("stage", stage, network.stages)
    *earlier, last = network.stages
    lacking = [stage for stage in earlier if stage not in wanted and stage not in network.trained]
    if last in wanted and lacking:
        raise InputError(f"stage {last} builds on {' and '.join(lacking)}; train them too, or give init=EARLIER_RUN")
    if not wanted and not network.trained:
        raise InputError("stages=[] only evaluates, so it needs init=RUN_DIRECTORY")
    return [stage for stage in network.stages if stage in wanted]


def task_class_of(network: Network) -> type[Task]:
    if isinstance(network, ClassicalClassifier):
        return ClassicalTask
    if isinstance(network, SpectralNet):
        return SpectralTask
    return ClassifierTask if isinstance(network, Classifier) else MapTask


def _new_task(config: DictConfig, network: Network, stage: str, data: BatchData) -> Task:
    optimizer = build(config.model.optimizer)  # a functools.partial, which awaits the parameters
    if optimizer and "finetune" in config:
        optimizer.keywords["lr"] *= config.finetune.rate
    task_class = task_class_of(network)
    return task_class(
        network,
        stage,
        data,
        optimizer=optimizer,
        scheduler=build(config.model.scheduler),
        augment=build(config.augment),
        compiled=config.trainer.compile,
    )


def _trainer_options(config: DictConfig, task: Task) -> dict[str, Any]:
    options = {name: value for name, value in build(config.trainer).items() if name not in _OWN_OPTIONS}
    options["accelerator"] = accelerator_of(config)
    options["enable_progress_bar"] &= sys.stdout.isatty()
    if isinstance(task, OnePass):
        options.update(max_epochs=1, limit_train_batches=1, gradient_clip_val=None)
    if options["max_epochs"] < 1:
        raise InputError("trainer.max_epochs must be at least 1")
    return options


def _new_trainer(options: dict[str, Any], keeper: KeepBest, logger: Logger) -> pl.Trainer:
    if options["accelerator"] == "cpu" and options["num_nodes"] == 1 and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # gloo would otherwise listen on the machine's public address
    callbacks: list[Callback] = [keeper, ReplaySchedule()]
    if options["enable_progress_bar"]:
        callbacks.append(TQDMProgressBar())
    return pl.Trainer(
        **options,
        logger=logger,
        callbacks=callbacks,
        plugins=[AtomicCheckpoints()],
        num_sanity_val_steps=0,
        enable_model_summary=False,
        use_distributed_sampler=False,  # the loaders share samples out themselves
    )


def _restore_finished(network: Network, stage: str, folder: Path) -> StageOutcome:
    network.load_state_dict(load_network(folder).state_dict())
    network.mark_trained(stage)
    return StageOutcome(**json.loads((folder / DONE).read_text("utf-8")))


def train_stage(
    config: DictConfig, network: Network, stage: str, data: BatchData, folder: Path, tracker: Tracker
) -> StageOutcome:
    """Train one stage in its folder, or pick it up where it stopped. Every rank ends with rank 0's best weights."""
    if (folder / DONE).exists():
        return _restore_finished(network, stage, folder)

    layout = torch.channels_last if config.trainer.channels_last else torch.contiguous_format
    network.to(memory_format=layout)
    task = _new_task(config, network, stage, data)
    options = {"default_root_dir": folder} | _trainer_options(config, task)  # where it looks for SLURM's checkpoints
    keeper = KeepBest(task, folder, config.trainer.patience, prints=not options["enable_progress_bar"])
    trainer = _new_trainer(options, keeper, tracker.logger(folder))
    checkpoint = folder / LAST if (folder / LAST).exists() else None
    trainer.fit(task, datamodule=data, ckpt_path=checkpoint, weights_only=True)

    network.load_state_dict(trainer.strategy.broadcast(keeper.best_weights))
    network.mark_trained(stage)
    outcome = StageOutcome(keeper.history, keeper.best_epoch)
    if trainer.is_global_zero:
        save_network(network, folder / MODEL_FILE)
        write_json(folder / DONE, asdict(outcome))  # last, since it says that the model is there
    trainer.strategy.barrier()
    return outcome
