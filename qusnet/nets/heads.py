"""Classical classifiers. scikit-learn fits them; they predict as torch modules, so their files hold only tensors."""

import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from qusnet.arrays import Array

_CONSTANT = 1e-12  # a feature whose deviation is below this fraction of its mean varies only by rounding
_LEAST_VARIANCE = 1e-9  # of a standardised feature within a class, so that constant features give finite logits
TREES = 300
_LEAST_PROBABILITY = 1e-4  # so that a unanimous forest has a finite logit
_HIDDEN_UNITS = 32
_MOST_ITERATIONS = 100  # stopping early also regularises


class Head(nn.Module):
    """Maps (batch, features) to (batch,) logits. `fit` standardises the features itself.

    A subclass has `_fit`, which returns arrays by name, and `_logits`, which finds them as its own buffers.
    """

    tuning: ClassVar[dict[str, tuple[Any, ...]]] = {}
    """The values to try of each setting."""
    tensors: ClassVar[tuple[str, ...]]
    """The names of what `_fit` returns."""
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "deviation", *self.tensors):
            self.register_buffer(name, torch.zeros(0, dtype=torch.float64))

    @classmethod
    def candidates(cls) -> Iterable[dict[str, Any]]:
        """Every combination of the settings to tune; one empty combination if there are none."""
        from sklearn.model_selection import ParameterGrid  # slow to import, and maps never need it

        return ParameterGrid(cls.tuning)

    def fit(self, features: NDArray, labels: NDArray, seed: int = 0, **settings: Any) -> "Head":
        """Fit to (samples, features) values and (samples,) labels: 0 and 1, or for a regressor any numbers."""
        mean, deviation = features.mean(0), features.std(0)
        deviation = np.where(deviation > _CONSTANT * np.abs(mean), deviation, 1)
        fitted = self._fit((features - mean) / deviation, labels.astype(float), seed, **settings)
        for name, values in {"mean": mean, "deviation": deviation, **fitted}.items():
            setattr(self, name, torch.tensor(np.asarray(values, np.float64), device=self.mean.device))
        return self

    def forward(self, features: Tensor) -> Tensor:
        return self._logits((features.double() - self.mean) / self.deviation)

    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        raise NotImplementedError

    def _logits(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Take on the stored sizes, which depend on the data."""
        for name, buffer in self.named_buffers():
            if prefix + name in state:
                setattr(self, name, buffer.new_empty(state[prefix + name].shape))
        super()._load_from_state_dict(state, prefix, *rest)


class NaiveBayes(Head):
    """Gaussian, with empirical priors."""

    tensors = ("centres", "variances", "priors")
    centres: Tensor
    variances: Tensor
    priors: Tensor

    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.naive_bayes import GaussianNB

        model = GaussianNB().fit(features, labels)
        variances = np.maximum(model.var_, _LEAST_VARIANCE)
        return {"centres": model.theta_, "variances": variances, "priors": model.class_prior_}

    def _logits(self, features: Tensor) -> Tensor:
        squared_scores = (features[:, None] - self.centres) ** 2 / self.variances  # (batch, classes, features)
        log_likelihood = -(squared_scores + self.variances.log()).sum(2) / 2  # but for a constant
        negative, positive = (self.priors.log() + log_likelihood).unbind(1)
        return positive - negative


class SVM(Head):
    """RBF kernel with balanced classes; `gamma` is in units of one over the number of features.

    The logit is twice the decision value, which puts the margins at probabilities of 0.12 and 0.88.
    """

    tuning: ClassVar = {"C": (0.1, 1, 10, 100), "gamma": (0.1, 1, 10)}
    tensors = ("vectors", "weights", "bias", "gamma")
    vectors: Tensor
    weights: Tensor
    bias: Tensor
    gamma: Tensor

    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.svm import SVC

        gamma = settings.get("gamma", 1) / features.shape[1]
        model = SVC(C=settings.get("C", 1), gamma=gamma, class_weight="balanced").fit(features, labels)
        return {
            "vectors": model.support_vectors_,
            "weights": model.dual_coef_[0],
            "bias": model.intercept_,
            "gamma": [gamma],
        }

    def decision(self, features: Tensor) -> Tensor:
        kernel = torch.exp(-self.gamma * torch.cdist(features, self.vectors) ** 2)  # (batch, support vectors)
        return kernel @ self.weights + self.bias

    def _logits(self, features: Tensor) -> Tensor:
        return 2 * self.decision(features)


class _Nodes(NamedTuple):
    """The columns of a forest's table, in their stored order; arrays as it is made, and tensors as it is read.

    A sample goes to the row `left` if its `feature` is at most the `threshold`, and otherwise to the row `right`.
    """

    feature: Array
    threshold: Array
    left: Array
    right: Array
    value: Array


def _node_table(tree: Any, first_row: int) -> NDArray:
    """The (nodes, 5) rows of one of scikit-learn's trees, which start at `first_row` of the forest's table."""
    is_leaf = tree.children_left < 0
    # A leaf leads to itself, so that every tree can be walked for the same number of steps.
    itself = np.arange(tree.node_count)
    nodes = _Nodes(
        feature=np.where(is_leaf, 0, tree.feature),
        threshold=tree.threshold,
        left=first_row + np.where(is_leaf, itself, tree.children_left),
        right=first_row + np.where(is_leaf, itself, tree.children_right),
        value=tree.value[:, 0, -1],  # of (nodes, outputs, classes): the chance of label 1, or a regressor's mean
    )
    return np.stack(nodes, 1)


class Forest(Head):
    """A random forest, stored as one table of `_Nodes`, the row of each tree's root, and the greatest depth."""

    tuning: ClassVar = {"max_depth": (4, 8, None)}
    tensors = ("nodes", "roots", "depth")
    nodes: Tensor
    roots: Tensor
    depth: Tensor

    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.ensemble import RandomForestClassifier

        settings.setdefault("n_estimators", TREES)
        return self.tables_of(RandomForestClassifier(random_state=seed, **settings).fit(features, labels))

    @staticmethod
    def tables_of(forest: Any) -> dict[str, Any]:
        trees = [estimator.tree_ for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum(sizes) - sizes
        tables = [_node_table(tree, root) for tree, root in zip(trees, roots, strict=True)]
        return {"nodes": np.concatenate(tables), "roots": roots, "depth": [max(tree.max_depth for tree in trees)]}

    def _at(self, rows: Tensor) -> _Nodes:
        return _Nodes(*self.nodes[rows.long()].unbind(-1))

    def _logits(self, features: Tensor) -> Tensor:
        return self.mean_of_leaves(features).logit(_LEAST_PROBABILITY)

    def mean_of_leaves(self, features: Tensor) -> Tensor:
        features = features.float()  # scikit-learn compares in single precision
        steps = min(int(self.depth), len(self.nodes))  # no tree is deeper than that, whatever a damaged file claims
        node = self._at(self.roots.expand(len(features), -1))  # (batch, trees)
        for _ in range(steps):
            goes_left = features.gather(1, node.feature.long()) <= node.threshold
            node = self._at(torch.where(goes_left, node.left, node.right))
        return node.value.mean(1)


class Perceptron(Head):
    """One hidden layer of tanh units."""

    tuning: ClassVar = {"alpha": (0.1, 10)}
    tensors = ("hidden", "hidden_bias", "output", "bias")
    hidden: Tensor
    hidden_bias: Tensor
    output: Tensor
    bias: Tensor

    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.neural_network import MLPClassifier

        return self.layers_of(MLPClassifier, features, labels, seed, settings)

    @staticmethod
    def layers_of(kind: Any, features: NDArray, labels: NDArray, seed: int, settings: dict[str, Any]) -> dict[str, Any]:
        """Fit one of scikit-learn's perceptrons."""
        from sklearn.exceptions import ConvergenceWarning

        model = kind(
            hidden_layer_sizes=(_HIDDEN_UNITS,),
            activation="tanh",
            solver="lbfgs",
            max_iter=_MOST_ITERATIONS,
            random_state=seed,
            **settings,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(features, labels)
        hidden, output = model.coefs_
        hidden_bias, bias = model.intercepts_
        return {"hidden": hidden, "hidden_bias": hidden_bias, "output": output[:, 0], "bias": bias}

    def _logits(self, features: Tensor) -> Tensor:
        activations = (features @ self.hidden + self.hidden_bias).tanh()
        return activations @ self.output + self.bias


HEADS: dict[str, type[Head]] = {"bayes": NaiveBayes, "svm": SVM, "forest": Forest, "mlp": Perceptron}
