"""Progress as a control variate for preference.

If progress abilities are `slope` times the log-odds abilities, the gap between the two fits is pure
noise, correlated with the error of the preference fit, and subtracting its regression removes part
of that error. Where the gap is too large to be noise, the correction shrinks towards nothing. So
the score is always in log-odds, and with enough data it is the preference fit's.
"""

import numpy as np

from robot_arena.stats.counts import Floats
from robot_arena.stats.methods.estimate import Estimate
from robot_arena.stats.methods.joint.preference import PreferenceFit
from robot_arena.stats.methods.joint.progress import ProgressFit, chi_square_quantile, ridged
from robot_arena.stats.methods.joint.trust import Variation

SLOPE, SLOPE_STD = 0.17, 0.1
"""The prior for the progress that goes with one unit of log-odds."""
PROGRESS_SHARE = 0.85
MAX_TILT = 1.7
"""Progress says how much better a policy did, which a preference cannot. So the correction is
stretched towards `PROGRESS_SHARE`, up to this factor. Any factor under 2 still lowers the variance.
"""
CONFLICT = 3.1
"""The normal quantile beyond which progress and preference are taken to measure different things."""
SETTINGS = {
    "slope": SLOPE,
    "slope_std": SLOPE_STD,
    "progress_share": PROGRESS_SHARE,
    "max_tilt": MAX_TILT,
    "conflict": CONFLICT,
}


def blend(preference: PreferenceFit, progress: ProgressFit | None, labs: Variation) -> Estimate:
    response, covariance = preference.errors()
    ability = preference.model.ability
    identity = np.eye(len(ability))
    deviation = identity * (labs.stds[0] if labs.stds else 0.0)
    if progress is not None:
        gap = _Gap(ability, covariance, response @ progress.with_preference, progress)
        gain = gap.gain()
        ability = ability + gain @ gap.value
        shared = gain @ gap.with_preference.T
        covariance = covariance + shared + shared.T + gain @ gap.likely_covariance() @ gain.T
        if labs.stds:
            extra = labs.stds[1] * progress.unit - gap.slope * labs.stds[0]
            deviation = deviation + gain @ progress.equations.information * extra
    return Estimate(ability, covariance + (deviation * labs.concentration) @ deviation.T).centred()


class _Gap:
    """What the progress equations leave over at the preference fit's abilities.

    It stays in the equations' own terms, so a policy without progress scores needs no special case.
    """

    def __init__(
        self, ability: Floats, covariance: Floats, cross: Floats, progress: ProgressFit
    ) -> None:
        information, total = progress.equations.information, progress.equations.total
        self._information = information
        self._degrees = max(np.count_nonzero(information.diagonal() > 0) - 1, 1)
        carried, mixed = covariance @ information, information @ cross
        carried_twice, predicted = information @ carried, information @ ability
        # The slope is fitted against the best abilities, whose errors are independent of the gap.
        # A regression on the preference fit itself would be biased by its noise.
        self.slope, best = SLOPE, ability
        for remaining in range(5, -1, -1):
            self.with_preference = cross - self.slope * carried
            self._noise = ridged(
                progress.equations.noise
                - self.slope * (mixed + mixed.T)
                + self.slope**2 * carried_twice
            )
            left = total - self.slope * predicted
            best = ability - self.with_preference @ np.linalg.solve(self._noise, left)
            along = information @ best
            if remaining:
                instrument = np.linalg.solve(self._noise, along)
                pull = instrument @ left + (SLOPE - self.slope) / SLOPE_STD**2
                self.slope += float(pull / (instrument @ along + SLOPE_STD**-2))
        self.value = left + (self.slope - SLOPE) * along
        self._noise += SLOPE_STD**2 * np.outer(along, along)

    def gain(self) -> Floats:
        """The matrix that turns the gap into a correction of the abilities."""
        best = -np.linalg.solve(self._noise, self.with_preference.T).T
        share = self.slope * np.sum(best * self._information) / self._degrees
        tilt = np.clip(PROGRESS_SHARE / max(share, 1e-9), 1, MAX_TILT) if share > 0 else 1
        noise = self._widened(chi_square_quantile(self._degrees, CONFLICT))
        return -tilt * np.linalg.solve(noise, self.with_preference.T).T

    def likely_covariance(self) -> Floats:
        """The gap's covariance, with any disagreement that is evident between the two measures."""
        return self._widened(chi_square_quantile(self._degrees, 1.0))

    def _widened(self, limit: float) -> Floats:
        """Add the least disagreement per policy that brings the gap's chi-square to `limit`."""
        whiten = np.linalg.inv(np.linalg.cholesky(self._noise))
        whitened = whiten @ self.value
        if whitened @ whitened <= limit:
            return self._noise
        directions, singular, _ = np.linalg.svd(whiten @ self._information)
        squares = (directions.T @ whitened) ** 2
        low, high = 0.0, 1.0
        for _ in range(50):
            middle = (low + high) / 2
            if np.sum(squares / (1 + middle * singular**2)) > limit:
                low = middle
            else:
                high = middle
        return self._noise + high * self._information @ self._information
