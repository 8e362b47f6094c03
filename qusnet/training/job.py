"""One job, from its config to a finished run directory."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from omegaconf import DictConfig, OmegaConf
from pytorch_lightning.utilities import rank_zero_only

from qusnet import formats
from qusnet.arrays import pick_device
from qusnet.errors import InputError, unknown
from qusnet.files import LOCK_SUFFIX, PARTIAL, clear_scratch, locked, new_file, write_json
from qusnet.nets.store import MODEL_FILE, model_digest, save_network
from qusnet.report.page import Page
from qusnet.training.callbacks import LAST
from qusnet.training.runs import CONFIG, METRICS, MODELS, read_config
from qusnet.training.stages import DONE, build, device_of, init_sources, initial_network, planned_stages, train_stage
from qusnet.training.tasks import with_targets

RUN_LOCK = f"{PARTIAL}run{LOCK_SUFFIX}"
_OWN_FILES = (CONFIG, MODEL_FILE, METRICS, MODELS, "report.html", "out_of_fold_slices.csv", "out_of_fold_tumours.csv")


def _quieten() -> None:
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    for message in (
        r".*module\(s\) in eval mode",  # frozen branches
        r".*smaller than the logging interval",
        r".*configure_optimizers` returned `None`",
        r".*sync_dist=True",  # scores are gathered before they are logged
        r".*is already in progress and newly created",  # stages share a wandb run
        r".*LeafSpec",
        r"You have overridden `on_after_batch_transfer`",
    ):
        warnings.filterwarnings("ignore", message)


def _is_leader() -> bool:
    return rank_zero_only.rank == 0  # type: ignore[attr-defined]


def _check_unused(folder: Path, names: Sequence[str] = _OWN_FILES) -> None:
    if any((folder / name).exists() for name in names):
        raise InputError(
            f"{folder} already holds a run; continue it with resume={folder}, or choose another hydra.run.dir"
        )


def claim(config: DictConfig, folder: Path) -> None:
    """Record the resolved config, which `resume=` reads back."""
    _check_unused(folder)
    with new_file(folder / CONFIG) as scratch:
        scratch.write_text(
            OmegaConf.to_yaml({"format": formats.RUN_CONFIG.version, **plain(config), "resume": None}), "utf-8"
        )


def plain(config: DictConfig) -> dict[str, Any]:
    return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


def _saved_config(folder: Path) -> DictConfig:
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(f"{folder} holds no run to resume")
    saved = read_config(path)
    if (saved.get("finetune") or {}).get("adapt"):
        raise InputError(
            f"{folder} is a run of finetune=adapt, which was removed because it spoils models; "
            "use the model that it started from, or finetune=paper"
        )
    return OmegaConf.create(saved)


def run_job(config: DictConfig, folder: Path, sweep: str | None = None) -> float | None:
    """Train and evaluate. Returns the `objective` metric on rank 0."""
    _quieten()
    with locked(folder / RUN_LOCK, folder) if _is_leader() else nullcontext():
        return _run(config, folder, sweep)


def _run(config: DictConfig, folder: Path, sweep: str | None) -> float | None:
    leader = _is_leader()
    resumed = bool(config.resume)
    if resumed:
        config = _saved_config(folder)
        sweep = config.sweep_group
        if leader:
            clear_scratch(folder)
    elif leader:
        _check_unused(folder)

    pl.seed_everything(config.seed, verbose=False)
    data, tracker = build(config.data), build(config.logger)
    work = (
        _cohort_work(config, data, folder)
        if "features" in config.model
        else _network_work(config, data, folder, tracker)
    )
    started_from = {source: model_digest(source) for source in init_sources(config)}
    if leader and not resumed:
        claim(config, folder)
    failed = True
    try:
        if leader:
            tracker.start(plain(config), folder, sweep, data.simulated)
        outcome = work()
        if leader:
            metrics, page = outcome
            if config.published:
                page.add_table(
                    "Published", [dict(config.published)], "The paper's figures, on its own data; only for comparison."
                )
            write_json(folder / MODELS, {"init": started_from, MODEL_FILE: model_digest(folder)})
            page.write(folder / "report.html")
            write_json(folder / METRICS, metrics)
            tracker.results(metrics, page, folder)
        failed = False
    finally:
        tracker.finish(failed)
    if not leader:
        return None
    print(f"Report: {(folder / 'report.html').resolve()}")
    if sweep and config.objective not in metrics:
        raise unknown("objective", config.objective, metrics)
    return metrics.get(config.objective)


def _network_work(config: DictConfig, data: Any, folder: Path, tracker: Any) -> Any:
    """Check everything that can be checked, and return the work itself."""
    network = initial_network(config)
    stages = planned_stages(config, network)
    device = device_of(config)
    data.bind(network)
    if _is_leader() and not (folder / CONFIG).exists():
        _check_unused(folder, [f"{stage}/{name}" for stage in stages for name in (MODEL_FILE, LAST, DONE)])
    if stages:
        # This fails if the data do not suit the network.
        with_targets(network, next(data.batches("val", pick_device("cpu"))))

    def work() -> tuple[dict[str, float], Page] | None:
        outcomes = {
            stage: train_stage(config, network, stage, data, folder / stage, tracker.logger) for stage in stages
        }
        if not _is_leader():
            return None
        save_network(network, folder / MODEL_FILE)

        from qusnet.training.evaluation import evaluate

        return evaluate(config.name, network.to(device).eval(), data, outcomes, device)

    return work


def _cohort_work(config: DictConfig, data: Any, folder: Path) -> Any:
    from qusnet.training.cohort_job import cohort_work

    return cohort_work(config, data, folder)
