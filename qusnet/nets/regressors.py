"""The classical heads for an outcome that is a grade or a number. Each gives that value in place of a logit."""

from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from qusnet.nets.heads import SVM, TREES, Forest, Head, Perceptron


class Linear(Head):
    """Bayesian ridge regression, which sets its own penalty."""

    tensors = ("weights", "bias")
    weights: Tensor
    bias: Tensor

    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.linear_model import BayesianRidge

        spread = labels.std() or 1  # its priors suit values of the order of 1
        model = BayesianRidge().fit(features, labels / spread)
        return {"weights": model.coef_ * spread, "bias": [model.intercept_ * spread]}

    def _logits(self, features: Tensor) -> Tensor:
        return features @ self.weights + self.bias


class SupportVectors(SVM):
    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.svm import SVR

        gamma, spread = settings.get("gamma", 1) / features.shape[1], labels.std() or 1
        model = SVR(C=settings.get("C", 1), gamma=gamma).fit(features, labels / spread)
        return {
            "vectors": model.support_vectors_,
            "weights": model.dual_coef_[0] * spread,
            "bias": model.intercept_ * spread,
            "gamma": [gamma],
        }

    def _logits(self, features: Tensor) -> Tensor:
        return self.decision(features)


class RegressionForest(Forest):
    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.ensemble import RandomForestRegressor

        settings.setdefault("n_estimators", TREES)
        return self.tables_of(RandomForestRegressor(random_state=seed, **settings).fit(features, labels))

    def _logits(self, features: Tensor) -> Tensor:
        return self.mean_of_leaves(features)


class RegressionPerceptron(Perceptron):
    def _fit(self, features: NDArray, labels: NDArray, seed: int, **settings: Any) -> dict[str, Any]:
        from sklearn.neural_network import MLPRegressor

        centre, spread = labels.mean(), labels.std() or 1
        layers = self.layers_of(MLPRegressor, features, (labels - centre) / spread, seed, settings)
        return layers | {"output": layers["output"] * spread, "bias": layers["bias"] * spread + centre}


REGRESSORS: dict[str, type[Head]] = {
    "bayes": Linear,
    "svm": SupportVectors,
    "forest": RegressionForest,
    "mlp": RegressionPerceptron,
}
"""By the names of `HEADS`."""
