"""A fold as the solver's chains, and the way back from their solution to an SVM's arrays."""

import numpy as np

from krkgpu.solver.duplicates import Duplicates
from krkgpu.solver.pairs import PairLayout
from krkgpu.solver.task import Chains, Solution
from krkgpu.support.arrays import Array, Floats
from krkgpu.svm.problem import Fold, Problem


class FoldChains:
    """A fold as a chain for each pair of classes.

    Two classes, or a regression, make one chain of all rows. The folds then share its kernel rows,
    and the solver scores the held-out ones at no cost. With more classes, each pair has only its
    own training rows.
    """

    def __init__(self, problem: Problem, fold: Fold, duplicates: Duplicates) -> None:
        self._duplicates = duplicates
        self._weights = problem.weights(fold)
        y = duplicates.of_points(problem.y)
        codes = problem.formulation.codes(y)
        weights = duplicates.merge(self._weights)
        self.held_out = duplicates.place[fold.held_out]  # Among the solver's points.
        self._unfitted_intercepts = None
        if problem.classes == 2:
            self.layout = PairLayout.of(codes, 2)
            starts = self.layout.starts
            scored = self.held_out
        else:
            self.layout = PairLayout.of(codes, problem.classes, weights > 0)
            starts = self.layout.starts
            scored = self.held_out[:0]
            self._fitted = starts[1:] > starts[:-1]  # A pair that lacks a class has no chain.
            if not self._fitted.all():
                starts = np.unique(starts)
                self._unfitted_intercepts = problem.unfitted_intercepts(fold)
        rows = self.layout.rows
        formulation = problem.formulation
        targets, sides = formulation.terms(y[rows], self.layout.signs)
        self.chains = Chains(
            starts,
            rows,
            targets,
            sides,
            weights[rows],
            scored,
            formulation.first_epsilon(targets),
            constraint=formulation.constraint,
        )

    def by_pairs(self, by_chains: Array, for_the_rest: Array = 0) -> Array:
        """Return each C's figures for every pair, also for those that lack a class."""
        if by_chains is None or self._unfitted_intercepts is None:
            return by_chains
        figures = np.empty((len(by_chains), len(self._fitted)), by_chains.dtype)
        figures[:] = for_the_rest
        figures[:, self._fitted] = by_chains
        return figures

    def intercepts(self, solution: Solution) -> Floats:
        return np.asarray(self.by_pairs(solution.intercepts, self._unfitted_intercepts))

    def coefficients(self, solution: Solution, c_values: list[float], scale: float) -> Floats:
        """Return each C's coefficients for every row. The solver's are `scale` times as large."""
        assert solution.coefficients is not None
        points = len(self._duplicates.distinct)
        merged = self.layout.by_classes(solution.coefficients / scale, points)
        return self._duplicates.split(merged, c_values, self._weights)
