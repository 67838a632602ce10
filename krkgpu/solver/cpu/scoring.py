"""Scoring rows in the core, on as many threads as the work is worth."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from krkgpu.solver.cpu.bulk_scoring import bulk_scores, is_bulk
from krkgpu.solver.cpu.chains import CYCLES_PER_THREAD
from krkgpu.solver.cpu.library import CoreObject, core
from krkgpu.solver.cpu.points import kernel_struct, points_of, queries_of
from krkgpu.solver.cpu.structs import Answers, Model, Points
from krkgpu.solver.pairs import PairLayout
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Narrowing, Rows, dense, is_sparse, row_blocks
from krkgpu.svm.kernel import PRECOMPUTED, Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import Decisions

_STRIP = 32  # The core scores so many queries at a time.
_FEW_QUERIES = 8
_LARGE_MODEL_VALUES = 50_000
_CYCLES_PER_CALL = 100_000_000  # Between two of them Ctrl-C is noticed.


class PairSums:
    """Fits of one kernel as the solver holds them: for each pair, coefficients on some points.

    The coefficients are fits by the layout's rows, and the intercepts fits by pairs.
    """

    def __init__(
        self,
        kernel: Kernel,
        points: Points,
        layout: PairLayout,
        coefficients: Floats,
        intercepts: Floats,
    ) -> None:
        self.points = points
        self._classes = layout.classes
        self._fits, self._pairs = intercepts.shape
        terms = int(np.count_nonzero(coefficients))
        model = Model(
            kernel=kernel_struct(kernel),
            classes=layout.classes,
            fits=self._fits,
            terms=terms,
            starts=layout.starts,
            rows=layout.rows,
            coefficients=coefficients,
            intercepts=intercepts,
        )
        self._terms = CoreObject(core().terms_bytes, core().terms_create, points, model)
        self._strip_cycles = 1 + _STRIP * min(terms, points.count) * points.entry_cycles + 2 * terms

    def scores(self, queries: Points, ids: Ints, threads: int) -> Floats:
        """Return fits by pairs by queries."""
        scores = np.empty((self._fits, self._pairs, len(ids)))
        self._score(queries, Answers(queries=ids, pair_scores=scores), threads)
        return scores

    def decisions(self, queries: Points, ids: Ints, threads: int) -> Decisions:
        """Return `Decisions.of(scores)`, without holding the scores of more than one pair."""
        if self._classes == 2:
            return Decisions.of(self.scores(queries, ids, threads))
        winners = np.empty((self._fits, len(ids)), np.int64)
        scores = np.empty((self._fits, self._classes, len(ids)))
        self._score(queries, Answers(queries=ids, winners=winners, class_scores=scores), threads)
        return Decisions(winners, scores)

    def _score(self, queries: Points, answers: Answers, threads: int) -> None:
        strips = -(-answers.queries.size // _STRIP)
        threads = min(threads, strips, strips * self._strip_cycles // CYCLES_PER_THREAD)
        strips_per_call = 1 + _CYCLES_PER_CALL // self._strip_cycles

        def work() -> None:
            scorer = CoreObject(core().scorer_bytes, core().scorer_create, self._terms, queries)
            while core().score(scorer, answers, strips_per_call):
                pass

        if threads <= 1:
            work()
            return
        with ThreadPoolExecutor(threads - 1) as pool:
            others = [pool.submit(work) for _ in range(threads - 1)]
            try:
                work()
            finally:
                answers.next_strip = strips  # After Ctrl-C, this stops the others too.
            for other in others:
                other.result()


class Scorer:
    """Gives what `svm.scores` and `Decisions.of` give, from the core."""

    # These are made on first use, and are not pickled.
    _sums: PairSums | None = None
    _narrowing: Narrowing | None = None

    def __init__(self, svm: Svm, threads: int) -> None:
        self._svm = svm
        self._threads = threads

    def scores(self, x: Rows) -> Floats:
        if self._svm.kernel.name == PRECOMPUTED:
            return np.asarray(self._svm.scores(x))
        if is_bulk(self._svm, x):
            return bulk_scores(self._svm, x, self._threads).reshape(*self._svm.intercepts.shape, -1)
        sums = self._pair_sums(x.shape[0])
        blocks = [sums.scores(*block, self._threads) for block in self._queries(x, sums.points)]
        scores = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1)
        return scores.reshape(*self._svm.intercepts.shape, x.shape[0])

    def decisions(self, x: Rows) -> Decisions:
        if self._svm.classes == 2 or self._svm.kernel.name == PRECOMPUTED:
            return Decisions.of(self.scores(x))
        sums = self._pair_sums(x.shape[0])
        blocks = [sums.decisions(*block, self._threads) for block in self._queries(x, sums.points)]
        decisions = blocks[0] if len(blocks) == 1 else Decisions.joined(blocks)
        return decisions if self._svm.intercepts.ndim > 1 else decisions.of_fit(0)

    def __getstate__(self) -> dict[str, object]:
        return {"_svm": self._svm, "_threads": self._threads}

    def _pair_sums(self, queries: int) -> PairSums:
        if self._sums:
            return self._sums
        svm = self._svm
        is_read_once = queries <= _FEW_QUERIES and svm.vectors.size > _LARGE_MODEL_VALUES
        vectors = svm.vectors
        if is_sparse(vectors):
            self._narrowing = Narrowing(vectors)
            vectors = self._narrowing.apply(vectors)
        layout = PairLayout.of(svm.codes, svm.classes)
        intercepts = np.ascontiguousarray(svm.intercepts, np.float64).reshape(
            -1, len(layout.starts) - 1
        )
        by_pairs = layout.by_pairs(svm.coefficients.reshape(len(intercepts), svm.classes - 1, -1))
        coefficients = np.ascontiguousarray(by_pairs, np.float64)
        points = points_of(KernelSource(vectors, Measure.of(svm.kernel)), is_read_once)
        sums = PairSums(svm.kernel, points, layout, coefficients, intercepts)
        if not is_read_once:
            self._sums = sums
        return sums

    def _queries(self, x: Rows, points: Points) -> Iterator[tuple[Points, Ints]]:
        """Yield the rows as points, with their ids. That may copy them, so they go in blocks."""
        width = 1 if self._narrowing else x.shape[1]
        for part in row_blocks(x.shape[0], width):
            rows = self._narrowing.apply(x[part]) if self._narrowing else dense(x[part])
            yield queries_of(rows, points), np.arange(rows.shape[0])
