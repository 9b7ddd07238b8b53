"""What engines report about a sum. An array by state has the states of the asked variables, in order."""

import math

from pydantic import Field, FiniteFloat, NonNegativeInt

from overmind.models.parts import WHOLE, Part
from overmind.models.updates import Name, Score, Update


class ExactSum(Update):
    """The probability of the evidence and the part, and each state's probability given both."""

    log10_total: Score = Field(lt=math.inf)
    marginals: bytes
    part: Part = WHOLE


class SumCeiling(Update):
    """The probability of the evidence and the part is at most this, in log10."""

    value: Score
    part: Part = WHOLE
    source: Name = ""


class MassFloors(Update):
    """In log10, the least that the evidence can have of probability: in all, and together with each state."""

    log10_total: FiniteFloat
    log10_masses: bytes


class SampleTotals(Update):
    """One sampler's running totals for the whole job. Totals of more samples replace the source's earlier ones.

    A sample has a weight w, whose expectation is P(evidence), and a share f of that weight for each state.
    Weights are given over 10 ** `log10_scale`. Each array starts with the total for f = 1.
    """

    subject = ("source", "method")

    source: Name
    method: Name
    """The totals of one method are pooled by adding them."""
    samples: int = Field(gt=0, lt=2**63)
    log10_scale: Score = Field(lt=math.inf)
    sums: bytes
    """The sums of w f, then those of w w f, and then those of w w f f unless every f is 0 or 1."""
    log10_most: Score = math.inf
    """No weight can be above this."""
    particles: int = Field(0, ge=0, lt=2**63)
    """Where each sample is a whole run of a particle filter: the particles of all runs."""
    log_moments: tuple[int, FiniteFloat, FiniteFloat] = (0, 0.0, 0.0)
    """For such runs: how many have any weight, and the sums of log10 w and of its square."""


class Approximation(Update):
    """An answer that comes with no measure of its error. The one of the greatest merit stands."""

    log10_total: FiniteFloat
    marginals: bytes
    merit: tuple[bool, FiniteFloat, FiniteFloat]
    """Whether the method has converged, and then how far it has come."""


class ContractionTree(Update):
    """A tree over the job's core, for all its parts to use. The one of the least work stands."""

    children: bytes
    sliced: tuple[NonNegativeInt, ...] = Field(max_length=256)
    work: FiniteFloat
