"""Running a trained network over the validation and test sets, for its metrics and its report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from qusnet.batch import Batch, tensors_of
from qusnet.mapping.parametric import parametric_maps
from qusnet.nets.base import Classifier, Mapper, Network
from qusnet.nets.fused import FusedClassifier, patch_features
from qusnet.nets.spectral import SpectralNet
from qusnet.quantities import ALPHA, bounded_by
from qusnet.report.classifier_run import draw_classifier_run
from qusnet.report.map_network_run import CLIPPED, NETWORK, WINDOW, MappedFrame, draw_map_network_run
from qusnet.report.page import Page
from qusnet.report.spectral_run import draw_spectral_run
from qusnet.report.training_curves import StageOutcome, draw_training_curves
from qusnet.scan.signal import magnitude
from qusnet.stats.catalogue import catalogue
from qusnet.training.classifier_scores import ClassifiedPatches, classifier_metrics, score_classifier
from qusnet.training.data import BatchData
from qusnet.training.map_scores import map_metrics, map_results, score_frames
from qusnet.training.spectral_scores import score_split
from qusnet.training.stages import task_class_of
from qusnet.training.tasks import concatenated, with_targets

_EXAMPLE_PATCHES = 8
_SIMULATED_MAPS = (ALPHA, "nakagami_m", "hk_k", "hk_sigma")
_WINDOW = (32, 16)  # samples: the mapping paper's baseline


def _on_host(values: Tensor) -> NDArray:
    return values.float().cpu().numpy()


def _joined(parts: Mapping[str, list[NDArray]]) -> dict[str, NDArray]:
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def _logits(network: Classifier, inputs: Batch) -> dict[str, Tensor]:
    """(batch,) for each trained stage and extra output. The last stage comes first, since it is the answer."""
    logits: dict[str, Tensor] = {}
    for stage in reversed(network.trained):
        columns = network(inputs, stage).reshape(len(inputs["label"]), -1)  # (batch, outputs)
        own_name = stage if len(network.stages) > 1 else "model"
        logits.update(zip([own_name, *network.extra_outputs], columns.T, strict=False))
    return logits


def _hidden_features(network: Classifier, inputs: Batch) -> dict[str, Tensor]:
    """(batch, width) for the fused classifier's stages that see the image."""
    if not isinstance(network, FusedClassifier):
        return {}
    return {stage: network.embed(inputs, stage) for stage in reversed(network.trained) if stage != "mlp"}


def _classify(network: Classifier, data: BatchData, split: str, device: torch.device) -> ClassifiedPatches:
    labels, groups, features = [], [], []
    logits, hidden = defaultdict(list), defaultdict(list)
    examples = None
    for batch in data.batches(split, device):
        envelope = magnitude(batch["signal"])
        if examples is None:
            examples = envelope[:_EXAMPLE_PATCHES].cpu().numpy()
        labels.append(_on_host(batch["label"]))
        features.append(_on_host(patch_features(envelope)))
        if "group" in batch:
            groups.append(_on_host(batch["group"]))
        inputs = with_targets(network, batch)
        for output, values in _logits(network, inputs).items():
            logits[output].append(_on_host(values))
        for stage, values in _hidden_features(network, inputs).items():
            hidden[stage].append(_on_host(values))
    assert examples is not None
    all_labels = np.concatenate(labels)
    made_together = np.arange(len(all_labels)) // data.group
    return ClassifiedPatches(
        labels=all_labels,
        groups=np.concatenate(groups) if groups else made_together,
        logits=_joined(logits),
        features=np.concatenate(features),
        hidden=_joined(hidden),
        examples=examples,
    )


def _evaluate_classifier(page: Page, network: Classifier, data: BatchData, device: torch.device) -> dict[str, float]:
    splits = {split: _classify(network, data, split, device) for split in (*data.test_sets, "val")}
    results = score_classifier(splits)
    draw_classifier_run(page, results)
    return classifier_metrics(results)


def _true_maps(network: Mapper, batch: Batch) -> dict[str, Tensor]:
    """All that the batch has, so that windows are scored even where the network gives no estimate."""
    tensors = tensors_of(batch)
    names = (*_SIMULATED_MAPS, *map(bounded_by, network.outputs))
    return {name: tensors[name] for name in names if name in tensors}


def _network_maps(network: Mapper, batch: Batch) -> dict[str, Tensor]:
    """(batch, depth, lines) for each output, in the batch's own units."""
    inputs = with_targets(network, batch)
    outputs = functional.interpolate(network(inputs), batch["signal"].shape[1:], mode="bilinear")
    maps = dict(zip(network.outputs, outputs.unbind(1), strict=True))
    if "hk_sigma" in maps and "unit" in inputs:
        maps["hk_sigma"] = maps["hk_sigma"] * inputs["unit"]
    return maps


def _window_maps(envelope: Tensor, names: list[str], valid: Tensor | None) -> dict[str, Tensor]:
    """(batch, depth, lines) for each of the names that a window can estimate."""
    classical = [name for name in names if name in catalogue()]
    if not classical:
        return {}
    window = tuple(min(size, length) for size, length in zip(_WINDOW, envelope.shape[1:], strict=True))
    maps = parametric_maps(envelope, classical, window, mask=valid)
    return {name: torch.as_tensor(values) for name, values in maps.items()}


def _frame_of(maps: dict[str, Tensor], index: int) -> dict[str, NDArray]:
    return {name: _on_host(values[index]) for name, values in maps.items()}


def _mapped_frames(network: Mapper, data: BatchData, split: str, device: torch.device) -> Iterator[MappedFrame]:
    for batch in data.batches(split, device):
        envelope = magnitude(batch["signal"])
        truth = _true_maps(network, batch)
        estimates = {
            NETWORK: _network_maps(network, batch),
            WINDOW: _window_maps(envelope, list(truth), batch.get("valid")),
        }
        if ALPHA in truth:
            # The network has learnt the range of alpha, so for fairness windows are told it too.
            lowest, highest = truth[ALPHA][truth[ALPHA].isfinite()].aminmax()
            estimates[CLIPPED] = {ALPHA: estimates[WINDOW][ALPHA].clamp(lowest, highest)}
        for index in range(len(envelope)):
            yield MappedFrame(
                envelope=envelope[index].cpu().numpy(),
                truth=_frame_of(truth, index),
                estimates={method: _frame_of(maps, index) for method, maps in estimates.items()},
            )


def _validate_map_network(network: Mapper | SpectralNet, data: BatchData, device: torch.device) -> dict[str, float]:
    """The scores that training watches, for the weights that were kept."""
    task = task_class_of(network)(network, network.answering, data, optimizer=None).to(device).eval()
    parts = [task.results(network(batch), batch) for batch in task.prepared("val")]
    return {f"val/{name}": value for name, value in task.scores(concatenated(parts)).items()}


def _evaluate_map_network(page: Page, network: Mapper, data: BatchData, device: torch.device) -> dict[str, float]:
    validation = _validate_map_network(network, data, device)
    splits = {split: score_frames(_mapped_frames(network, data, split, device)) for split in data.test_sets}
    results = map_results(splits, _WINDOW)
    draw_map_network_run(page, results)
    return validation | map_metrics(results)


def _evaluate_spectral(page: Page, network: SpectralNet, data: BatchData, device: torch.device) -> dict[str, float]:
    splits = [score_split(network, data, split, device) for split in data.test_sets]
    scores = [score for of_split, _ in splits for score in of_split]
    draw_spectral_run(page, scores, examples=splits[0][1])
    metrics = _validate_map_network(network, data, device)
    for score in scores:
        metrics[f"{score.test_set}/rmse_{score.quantity}"] = score.rmse
        metrics[f"{score.test_set}/coverage_{score.quantity}"] = score.coverage
    return metrics


@torch.no_grad()
def evaluate(
    name: str, network: Network, data: BatchData, outcomes: Mapping[str, StageOutcome], device: torch.device
) -> tuple[dict[str, float], Page]:
    """The run's flat metrics and its report. `outcomes` are of the stages that this run trained."""
    page = Page(f"Run: {name}", list(data.notes))
    metrics: dict[str, float] = {}
    for stage, outcome in outcomes.items():
        metrics |= {f"{stage}/{score}": value for score, value in outcome.best.items()}
    if not data.test_sets:
        page.notes.append("The data have no test set, so nothing is scored.")
    elif isinstance(network, Mapper):
        metrics |= _evaluate_map_network(page, network, data, device)
    elif isinstance(network, SpectralNet):
        metrics |= _evaluate_spectral(page, network, data, device)
    else:
        assert isinstance(network, Classifier)
        metrics |= _evaluate_classifier(page, network, data, device)
    draw_training_curves(page, outcomes)
    return metrics, page
