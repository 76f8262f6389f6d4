"""The posterior behind the pick and the choice of who rests. No proof depends on it.

The model is a randomized block design: a score is a policy's effect, plus its scene's, plus normal
noise. So policies are compared only on the scenes that they shared. The policies' effects are
normal, with a standard deviation that is uniform up to 0.4.
"""

from functools import cache

import numpy as np
from scipy.sparse import csr_array

from robot_arena.sheets.rollouts.table import Floats, Rollouts
from robot_arena.stats.comparing.finished import PAIRED_SHARE
from robot_arena.stats.comparing.means import scenes_of

_SPREADS = np.linspace(0.025, 0.4, 16)[:, None]
_PRIOR_VARIANCE, _PRIOR_SCORES = 0.2, 4
_DRAWS = 2000


def effect_draws(table: Rollouts) -> Floats:
    """[draw, policy]: draws of each policy's mean, up to a constant. Their mean is exact."""
    information, evidence = _least_squares(table)
    values, vectors = np.linalg.eigh(information)
    evidence = evidence @ vectors
    variances = 1 / (np.maximum(values, 0) + _SPREADS**-2)
    means = evidence * variances
    likelihood = (evidence * means + np.log(variances / _SPREADS**2)).sum(axis=1) / 2
    weights = np.exp(likelihood - likelihood.max())
    weights /= weights.sum()
    spread = np.searchsorted(weights.cumsum(), (np.arange(_DRAWS) + 0.5) / _DRAWS)
    # Noise drawn for the policies, not the eigenvectors, does not depend on how those came out.
    noise = _noise(len(values)) @ vectors
    draws = means[spread] + noise * np.sqrt(variances[spread])
    return np.asarray((draws - draws.mean(axis=0) + weights @ means) @ vectors.T)


@cache
def _noise(policies: int) -> Floats:
    return np.random.default_rng(0).standard_normal((_DRAWS, policies))


def _least_squares(table: Rollouts) -> tuple[Floats, Floats]:
    """The normal equations of the policies' effects, over the variance of the noise."""
    k = len(table.policies)
    if not len(table):
        return np.zeros((k, k)), np.zeros(k)
    sample, policy = scenes_of(table)
    players = np.bincount(sample.scene)[sample.scene]
    # A scene that one policy ran alone says nothing, so pairing must keep most of each one's.
    paired = (np.bincount(policy, players > 1) >= PAIRED_SHARE * np.bincount(policy)).all()
    block = sample.scene if paired else sample.task
    # Tasks weigh the same. The scale gives the weights the sum of Kish's effective sample size.
    weight = 1 / np.bincount(sample.task, 1 / players if paired else None)[sample.task]
    if table.cycle is not None:  # its tasks are a fair sample as they are
        weight[:] = 1
    weight *= weight.sum() / (weight @ weight)
    sizes = np.bincount(block, weight)[block]
    centred = sample.value - np.bincount(block, weight * sample.value)[block] / sizes
    shares = csr_array((weight / np.sqrt(sizes), (block, policy)), (block.max() + 1, k))
    information = np.diag(np.bincount(policy, weight, k)) - (shares.T @ shares).toarray()
    evidence = np.bincount(policy, weight * centred, k)
    explained = evidence @ np.linalg.solve(information + 1e-6 * np.eye(k), evidence)
    residual = max(float(weight @ centred**2 - explained), 0) + _PRIOR_SCORES * _PRIOR_VARIANCE
    variance = residual / (max(np.trace(information) - (k - 1), 0) + _PRIOR_SCORES)
    return information / variance, evidence / variance
