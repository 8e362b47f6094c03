"""A quantity against a number that each patient has."""

import numpy as np
from scipy import stats
from statsmodels.regression.linear_model import OLS

from qusnet.stats.intervals import Estimate, rank_correlation
from qusnet.study.against.design import Design
from qusnet.study.against.findings import FEWEST_PATIENTS, Band, Finding, Sample, Statistic, TooFewError, bare, in_words

_LINE_POINTS = 50


def against_number(sample: Sample, design: Design) -> Finding:
    """Least squares with HC3 errors, which hold where the scatter changes along the line."""
    x, y = sample.codes, sample.values
    if len(y) < FEWEST_PATIENTS or not np.ptp(x):
        raise TooFewError(f"a regression needs {FEWEST_PATIENTS} patients, whose {design.column} differs")
    fit = OLS(y, np.vander(x, 2)).fit(cov_type="HC3", use_t=True)
    slope, intercept = (Estimate(value, *bounds) for value, bounds in zip(fit.params, fit.conf_int(), strict=True))
    pearson, spearman = stats.pearsonr(x, y), stats.spearmanr(x, y)
    r = Estimate(pearson.statistic, *pearson.confidence_interval())

    places = np.linspace(x.min(), x.max(), _LINE_POINTS)
    line = fit.get_prediction(np.vander(places, 2))
    unit = design.unit or "unit"
    return Finding(
        statistics=[
            Statistic(f"slope, per {unit} of {design.column}", slope, fit.pvalues[0]),
            Statistic("intercept", intercept),
            Statistic("deviation about the line", bare(fit.scale**0.5)),
            Statistic("Pearson's r", r, pearson.pvalue),
            Statistic("Spearman's rho", rank_correlation(spearman.statistic, len(y)), spearman.pvalue),
        ],
        claim=f"{'rose' if slope.value > 0 else 'fell'} with {design.column}",
        evidence=f"r was {in_words(r, '.2f')} and the slope {in_words(slope)} per {unit}, by linear regression",
        line=Band(places, line.predicted_mean, *line.conf_int().T),
    )
