"""The scores in a run's metrics.json, on answers that are made by hand."""

import math

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score, roc_curve

from qusnet.report.map_network_run import MappedFrame
from qusnet.training.classifier_scores import ClassifiedPatches, classifier_metrics, score_classifier
from qusnet.training.map_scores import map_metrics, map_results, near_borders, relative_error, score_frames

ALPHA = "hk_log10_alpha"


def bands(*levels_and_widths):
    """A map of 4 rows, made of upright bands."""
    levels, widths = zip(*levels_and_widths, strict=True)
    return np.tile(np.repeat(np.array(levels, float), widths), (4, 1))


def mapped(truth, **estimates):
    return MappedFrame(np.ones_like(truth), {ALPHA: truth}, estimates)


def metrics_of(*frames):
    return map_metrics(map_results({"test": score_frames(frames)}, window=(32, 16)))


def test_relative_errors_are_averaged_by_area_and_skip_a_truth_near_zero():
    truth = bands((1.0, 10), (-0.5, 30), (0.05, 20), (np.nan, 5))
    estimate = truth + bands((0.1, 5), (-0.7, 5), (0.1, 30), (9, 25))
    assert relative_error(estimate, truth) == pytest.approx((10 * 0.5 / 1 + 30 * 0.1 / 0.5) / 40)


def test_a_smooth_or_vanishing_truth_has_no_relative_error():
    smooth = np.linspace(1, 2, 100)[None]
    assert math.isnan(relative_error(smooth + 0.1, smooth))
    assert math.isnan(relative_error(smooth, 0 * smooth))


def test_a_border_is_eight_pixels_wide_on_each_side_of_a_step():
    truth = bands((0.5, 30), (1.0, 30), (1.02, 30))
    wanted = bands((0, 22), (1, 16), (0, 52)) > 0
    np.testing.assert_array_equal(near_borders(truth), wanted)
    np.testing.assert_array_equal(near_borders(truth.T), wanted.T)


def test_errors_are_pooled_over_pixels_and_relative_errors_over_frames():
    stepped = bands((0.5, 20), (1.0, 20))
    off_at_border = stepped + bands((0, 12), (0.4, 16), (0, 12))
    uniform = bands((2.0, 10))
    metrics = metrics_of(
        mapped(stepped, network={ALPHA: off_at_border}, window={ALPHA: stepped - 0.25}),
        mapped(uniform, network={ALPHA: uniform - 0.1}, window={ALPHA: uniform * np.nan}),
    )
    in_each_band = 0.4 * math.sqrt(8 / 20)
    by_frame = [(in_each_band / 0.5 + in_each_band / 1.0) / 2, 0.1 / 2.0]
    assert metrics == pytest.approx(
        {
            "test/rmse_log10_alpha": math.sqrt((16 * 0.4**2 + 10 * 0.1**2) / 50),
            "test/rmse_log10_alpha_borders": 0.4,
            "test/rrmse_log10_alpha": np.mean(by_frame),
            "test/rrmse_log10_alpha_deviation": np.std(by_frame),
            # Windows have no relative error, since only half of the frames give one.
            "test/window/rmse_log10_alpha": 0.25,
            "test/window/rmse_log10_alpha_borders": 0.25,
        }
    )


def test_coverage_is_the_share_of_known_pixels_within_their_intervals():
    truth = bands((0.2, 1), (0.5, 7), (0.9, 2), (np.nan, 5))
    estimate = np.full_like(truth, 0.5)
    network = {ALPHA: estimate, f"{ALPHA}_low": estimate - 0.1, f"{ALPHA}_high": estimate + 0.1}
    assert metrics_of(mapped(truth, network=network))["test/coverage"] == pytest.approx(0.7)


def test_the_first_example_is_divided_at_its_border():
    truth = bands((0.5, 20), (1.0, 20))
    results = map_results({"test": score_frames([mapped(truth, network={ALPHA: truth})])}, window=(32, 16))
    sides = results.sides
    np.testing.assert_array_equal(
        1 * sides.lower + 2 * sides.border + 3 * sides.upper, bands((1, 12), (2, 16), (3, 12))
    )


def test_a_classifiers_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    labels = np.arange(200) % 2
    noise = random.normal(size=(4, 200))
    logits = {"fusion": 2 * labels - 1 + noise[0], "cnn": 0.5 - labels + noise[1]}
    features = np.stack([labels + noise[2], -labels - noise[2], noise[3], 3 * labels + noise[3]], 1)
    patches = ClassifiedPatches(labels, np.arange(200), logits, features, hidden={}, examples=np.ones((2, 4, 4)))
    results = score_classifier({"test": patches})

    metrics = classifier_metrics(results)
    for prefix, values in {"test": logits["fusion"], "test/cnn": logits["cnn"]}.items():
        false_positive_rate, true_positive_rate, _ = roc_curve(labels, values)
        assert metrics[f"{prefix}/auc"] == pytest.approx(roc_auc_score(labels, values))
        assert metrics[f"{prefix}/youden"] == pytest.approx(max(true_positive_rate - false_positive_rate))
        assert metrics[f"{prefix}/accuracy"] == pytest.approx(accuracy_score(labels, values > 0))
        assert 0.02 < metrics[f"{prefix}/auc"] - metrics[f"{prefix}/auc_low"] < 0.1
        assert 0.02 < metrics[f"{prefix}/auc_high"] - metrics[f"{prefix}/auc"] < 0.1

    summary = results.features
    assert summary.aucs["R"] == pytest.approx(roc_auc_score(labels, features[:, 0]))
    assert summary.aucs["S"] == pytest.approx(summary.aucs["R"])
    assert summary.correlation[0, 1] == pytest.approx(-1)
    assert [patch.label for patch in results.examples] == [0, 1]
    assert results.examples[1].probability == pytest.approx(1 / (1 + math.exp(-logits["fusion"][1])))
