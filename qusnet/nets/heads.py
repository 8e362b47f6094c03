"""Classical classifiers. scikit-learn fits them; they predict as torch modules, so their files hold only tensors."""

import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class Head(nn.Module):
    """Maps (batch, features) to (batch,) logits. `fit` standardises the features itself."""

    tuning: ClassVar[dict[str, tuple[Any, ...]]] = {}
    tensors: ClassVar[tuple[str, ...]]
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "deviation", *self.tensors):
            self.register_buffer(name, torch.zeros(0, dtype=torch.float64))

    @classmethod
    def candidates(cls) -> Iterator[dict[str, Any]]:
        """Every combination of the settings to tune."""
        return (dict(zip(cls.tuning, values, strict=True)) for values in product(*cls.tuning.values()))

    def fit(self, features: NDArray, labels: NDArray, seed: int = 0, **settings: Any) -> "Head":
        mean, deviation = features.mean(0), features.std(0)
        deviation = np.where(deviation > 1e-12 * np.abs(mean), deviation, 1)
        fitted = self._fit((features - mean) / deviation, labels.astype(int), seed, **settings)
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
        return {"centres": model.theta_, "variances": np.maximum(model.var_, 1e-9), "priors": model.class_prior_}

    def _logits(self, features: Tensor) -> Tensor:
        joint = (
            self.priors.log()
            - ((features[:, None] - self.centres) ** 2 / self.variances + self.variances.log()).sum(2) / 2
        )
        return joint[:, 1] - joint[:, 0]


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

    def _logits(self, features: Tensor) -> Tensor:
        return 2 * (torch.exp(-self.gamma * torch.cdist(features, self.vectors) ** 2) @ self.weights + self.bias)


class Forest(Head):
    """A random forest, stored as one table of nodes: feature, threshold, left child, right child, probability."""

    tuning: ClassVar = {"max_depth": (4, 8, None)}
    tensors = ("nodes", "roots", "depth")
    nodes: Tensor
    roots: Tensor
    depth: Tensor

    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(**{"n_estimators": 300, **settings}, random_state=seed).fit(features, labels)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        tables = []
        for root, tree in zip(roots, trees, strict=True):
            # A leaf leads to itself, so that every tree can be walked for the same number of steps.
            children = [
                np.where(side < 0, np.arange(tree.node_count), side) + root
                for side in (tree.children_left, tree.children_right)
            ]
            tables.append(np.stack([np.maximum(tree.feature, 0), tree.threshold, *children, tree.value[:, 0, 1]], 1))
        return {"nodes": np.concatenate(tables), "roots": roots, "depth": [max(tree.max_depth for tree in trees)]}

    def _logits(self, features: Tensor) -> Tensor:
        node = self.nodes[self.roots.long()].expand(len(features), -1, -1)
        for _ in range(min(int(self.depth), len(self.nodes))):
            # scikit-learn compares in single precision.
            left = features.float().gather(1, node[..., 0].long()) <= node[..., 1]
            node = self.nodes[torch.where(left, node[..., 2], node[..., 3]).long()]
        return node[..., 4].mean(1).logit(1e-4)


class Perceptron(Head):
    """One hidden layer of 32 tanh units."""

    tuning: ClassVar = {"alpha": (0.1, 10)}
    tensors = ("hidden", "hidden_bias", "output", "bias")
    hidden: Tensor
    hidden_bias: Tensor
    output: Tensor
    bias: Tensor

    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        model = MLPClassifier((32,), "tanh", solver="lbfgs", max_iter=100, random_state=seed, **settings)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # stopping early also regularises
            model.fit(features, labels)
        return {
            "hidden": model.coefs_[0],
            "hidden_bias": model.intercepts_[0],
            "output": model.coefs_[1][:, 0],
            "bias": model.intercepts_[1],
        }

    def _logits(self, features: Tensor) -> Tensor:
        return (features @ self.hidden + self.hidden_bias).tanh() @ self.output + self.bias


HEADS: dict[str, type[Head]] = {"bayes": NaiveBayes, "svm": SVM, "forest": Forest, "mlp": Perceptron}
