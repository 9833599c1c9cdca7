"""Inference for a sum of squared estimates, which stays valid at and near zero."""

from dataclasses import astuple, dataclass

from scipy import special

from shapaudit.arrays import Floats


@dataclass(frozen=True)
class Squares:
    """A sum of squares of normal estimates with covariance V, as a scaled chi-square."""

    total: float = 0.0
    chance: float = 0.0
    """The trace of V."""
    spread: float = 0.0
    """The trace of V V."""
    along: float = 0.0
    """The estimates' quadratic form in V."""

    @classmethod
    def of(cls, estimates: Floats, covariance: Floats) -> "Squares":
        along = estimates @ covariance @ estimates
        sums = (estimates @ estimates, covariance.trace(), (covariance**2).sum(), along)
        return cls(*map(float, sums))

    def __add__(self, other: "Squares") -> "Squares":
        return Squares(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def p_value(self) -> float:
        if self.spread <= 0:
            return 1.0
        scale = self.spread / self.chance
        return float(special.chdtrc(self.chance / scale, self.total / scale))

    def root(self, level: float, sampling: float) -> tuple[float, float, float]:
        """Return the root of the true sum, and its bounds by inverting a noncentral chi-square.

        `sampling` is the variance that the sum would have even if the estimates had none.
        """
        estimate = max(self.total - self.chance, 0.0)
        if self.spread <= 0:
            return estimate**0.5, estimate**0.5, estimate**0.5
        # A sum that fell below its mean by luck must not shrink the upper bound to nothing.
        total = max(self.total, self.chance)
        scale = max(self.spread / self.chance, (self.along + sampling / 4) / total, total / 1e6)
        shape = (total / scale, self.chance / scale)
        lower, upper = (
            special.chndtrinc(*shape, share) if special.chndtr(*shape, 0) > share else 0.0
            for share in ((1 + level) / 2, (1 - level) / 2)
        )
        return (
            estimate**0.5,
            min(scale * lower, estimate) ** 0.5,
            max(scale * upper, estimate) ** 0.5,
        )
