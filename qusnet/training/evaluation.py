"""Running a trained network over the validation and test sets, for its report."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.mapping.parametric import parametric_maps
from qusnet.nets.base import Classifier, Mapper, Network
from qusnet.nets.fused import FusedClassifier, patch_features
from qusnet.report.classifier_result import Classified, report_classifier
from qusnet.report.mapper_result import ALPHA, CLIPPED, NETWORK, WINDOW, MappedFrame, MapScores, report_mapper
from qusnet.report.page import Page
from qusnet.report.plots import panels
from qusnet.scan.signal import magnitude
from qusnet.stats.catalogue import catalogue
from qusnet.training.data import BatchData
from qusnet.training.tasks import MapTask, truth_name, with_targets

_TRUE_MAPS = (ALPHA, "nakagami_m", "hk_k", "hk_sigma")
_WINDOW = (32, 16)


def _outputs(network: Classifier, batch: Batch) -> dict[str, Tensor]:
    """A classifier's logits by name, and its hidden features under ``hidden/<stage>``."""
    inputs = with_targets(network, batch)
    outputs: dict[str, Tensor] = {}
    for stage in reversed(network.trained):
        columns = network(inputs, stage).reshape(len(batch["label"]), -1)
        names = [stage if len(network.stages) > 1 else "model", *network.extra_outputs]
        outputs |= dict(zip(names, columns.T, strict=False))
        if isinstance(network, FusedClassifier) and stage != "mlp":
            outputs[f"hidden/{stage}"] = network.embed(inputs, stage)
    return outputs


def _classified(network: Classifier, data: BatchData, split: str, device: torch.device) -> Classified:
    parts, examples = [], None
    for batch in data.batches(split, device):
        envelope = magnitude(batch["signal"])
        examples = envelope[:8].cpu().numpy() if examples is None else examples
        known = {
            "label": batch["label"],
            "features": patch_features(envelope),
            **({"group": batch["group"]} if "group" in batch else {}),
        }
        parts.append(
            {name: values.float().cpu().numpy() for name, values in (known | _outputs(network, batch)).items()}
        )
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    labels, features = joined.pop("label"), joined.pop("features")
    groups = joined.pop("group", np.arange(len(labels)) // data.group)
    hidden = {name.removeprefix("hidden/"): joined.pop(name) for name in list(joined) if name.startswith("hidden/")}
    assert examples is not None
    return Classified(labels, joined, groups, features, examples, hidden)


def _mapped(network: Mapper, data: BatchData, split: str, device: torch.device) -> MapScores:
    scores = MapScores()
    for batch in data.batches(split, device):
        inputs, envelope = with_targets(network, batch), magnitude(batch["signal"])
        predicted = dict(
            zip(
                network.outputs,
                functional.interpolate(network(inputs), envelope.shape[1:], mode="bilinear").unbind(1),
                strict=True,
            )
        )
        if "hk_sigma" in predicted and "unit" in inputs:
            predicted["hk_sigma"] = predicted["hk_sigma"] * inputs["unit"]
        truth = {name: batch[name] for name in (*_TRUE_MAPS, *map(truth_name, network.outputs)) if name in batch}
        window = tuple(min(size, length) for size, length in zip(_WINDOW, envelope.shape[1:], strict=True))
        classical = [name for name in truth if name in catalogue()]
        windows = parametric_maps(envelope, classical, window, mask=batch.get("valid")) if classical else {}
        estimates = {NETWORK: predicted, WINDOW: windows}
        if ALPHA in truth:
            known = truth[ALPHA][truth[ALPHA].isfinite()]
            estimates[CLIPPED] = {ALPHA: windows[ALPHA].clamp(*known.aminmax())}
        for index in range(len(envelope)):

            def frame(maps: Batch, index: int = index) -> dict[str, np.ndarray]:
                return {name: values[index].float().cpu().numpy() for name, values in maps.items()}

            scores.add(
                MappedFrame(
                    envelope[index].cpu().numpy(),
                    frame(truth),
                    {method: frame(maps) for method, maps in estimates.items()},
                )
            )
    return scores


def _curves(page: Page, outcomes: dict[str, Any]) -> None:
    trained = {stage: outcome for stage, outcome in outcomes.items() if "train/loss" in outcome["history"][0]}
    if not trained:
        return
    figure, axes = panels(len(trained))
    for axis, (stage, outcome) in zip(axes, trained.items(), strict=True):
        history = outcome["history"]
        for name in dict.fromkeys(name for record in history for name in record):
            epochs = [epoch for epoch, record in enumerate(history, 1) if name in record]
            axis.plot(epochs, [history[epoch - 1][name] for epoch in epochs], ".-", label=name)
        axis.axvline(outcome["best_epoch"] + 1, color="0.6", linestyle=":", label="kept")
        axis.set(title=stage, xlabel="epoch")
        axis.xaxis.get_major_locator().set_params(integer=True)
    axes[0].legend(frameon=False, fontsize=8)
    page.add_figure("Training", figure)


@torch.no_grad()
def evaluate(
    name: str, network: Network, data: BatchData, outcomes: dict[str, Any], device: torch.device
) -> tuple[dict[str, float], Page]:
    """The run's flat metrics and its report. `outcomes` holds each trained stage's history."""
    page = Page(f"Run: {name}", list(data.notes))
    tests = [split for split in data.sizes if split not in ("train", "val")]
    metrics = {
        f"{stage}/{key}": value
        for stage, outcome in outcomes.items()
        for key, value in outcome["history"][outcome["best_epoch"]].items()
    }
    if not tests:
        page.notes.append("The data have no test set, so nothing is scored.")
    elif isinstance(network, Mapper):
        task = MapTask(network, network.answering, data, optimizer=torch.optim.SGD).to(device).eval()
        parts = [task.results(network(batch), batch) for batch in task.prepared("val")]
        metrics |= {
            f"val/{key}": value
            for key, value in task.scores({key: torch.cat([part[key] for part in parts]) for key in parts[0]}).items()
        }
        metrics |= report_mapper(page, {split: _mapped(network, data, split, device) for split in tests})
    else:
        assert isinstance(network, Classifier)
        metrics |= report_classifier(
            page, {split: _classified(network, data, split, device) for split in (*tests, "val")}
        )
    _curves(page, outcomes)
    return metrics, page
