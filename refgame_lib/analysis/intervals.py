"""95% intervals. Their units are contexts, domains and runs, never exchanges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from refgame_lib.analysis.measures import MAXIMUM_BY_MEASURE, measure


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return "{} [{}, {}]".format(*(format(value, spec) for value in self))

    def clip(self, name: str) -> "Interval":
        """Return this interval of a mean, not of a difference, within the possible values of the measure `name`."""
        return Interval(*np.clip(self, 0, MAXIMUM_BY_MEASURE[name]).tolist())


def interval(per_unit: pd.Series, tail: float = 0.025) -> Interval:
    """Return the mean of `per_unit`, and Student's interval with `tail` outside each end.

    For a paired interval, pass the difference of two measures. The values of one run count as independent. Values of
    several runs, which `measure` indexes by `run` and `domain`, count as dependent within a run, which has one set of
    weights, and within a domain, whose contexts share images in all runs.
    """
    from scipy.special import stdtrit  # slow to import

    values = per_unit.dropna().astype(float)
    if len(values) < 2:
        return Interval(float(values.mean()), np.nan, np.nan)
    is_pooled = {"run", "domain"} <= set(values.index.names)
    variance, degrees = (
        _estimate_pooled_variance(values) if is_pooled else (values.var() / len(values), len(values) - 1)
    )
    mean, half_width = float(values.mean()), float(-stdtrit(degrees, tail) * np.sqrt(variance))
    return Interval(mean, mean - half_width, mean + half_width)


def _estimate_pooled_variance(values: pd.Series) -> tuple[float, float]:
    """Return the variance of the mean of `values`, clustered by run and by domain, and its degrees of freedom."""
    residuals = (values - values.mean()) / len(values)
    sums = [residuals.groupby(level=level).sum() for level in ("run", "domain", ["run", "domain"])]
    runs, domains = len(sums[0]) - 1, len(sums[1]) - 1
    if not runs or not domains:  # one level has a single cluster, so only the other can be estimated
        count = max(runs, domains)
        return ((sums[2] ** 2).sum() * (count + 1) / count, count) if count else (np.nan, 1)
    by_run, by_domain = (sums[0] ** 2).sum() * (runs + 1) / runs, (sums[1] ** 2).sum() * (domains + 1) / domains
    # The mean squares of a two-way analysis of variance. Each of the first two includes the interaction once.
    main_effects = by_run * runs / (runs + 1) / (domains + 1) + by_domain * domains / (domains + 1) / (runs + 1)
    interaction = max((sums[2] ** 2).sum() - main_effects, 0) * (runs + 1) * (domains + 1) / (runs * domains)
    variance = max(by_run + by_domain - interaction, by_run, by_domain)
    spread = by_run**2 / runs + by_domain**2 / domains + interaction**2 / (runs * domains)
    return variance, max(variance**2 / spread, min(runs, domains)) if spread else 1  # Satterthwaite's approximation


def curve(rows: pd.DataFrame, name: str, along: str = "turn", unit: str = "context") -> pd.DataFrame:
    """Return the mean and the band of the measure `name` in `rows` at each value of `along`, over units of `unit`."""
    table = measure(rows, name, [unit, along]).unstack(along)
    return pd.DataFrame([interval(table[column]).clip(name) for column in table], index=table.columns)


def summary(rows: pd.DataFrame, name: str, by: Sequence[str] = ("speaker",), unit: str = "context") -> pd.DataFrame:
    """Return the measure `name` for each group `by` of `rows`, with an interval over units of `unit`."""
    groups = measure(rows, name, [*by, unit]).groupby(list(by))
    return groups.apply(lambda values: pd.Series(interval(values).clip(name)._asdict())).unstack()
