"""A model: an SVM, with the way from a file's columns to its inputs."""

from dataclasses import dataclass

from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.support.machine import usable_cores
from krkgpu.support.sparse import Rows, is_sparse, row_blocks
from krkgpu.svm.calibration import Calibration
from krkgpu.svm.formulation import Classification, Formulation, Regression
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import Decisions
from krkgpu.tables.columns import Schema
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.encoding.decisions import Decision
from krkgpu.tables.encoding.inputs import Encoding
from krkgpu.tables.encoding.ranges import warn_of_far_values


@dataclass(frozen=True)
class Model:
    schema: Schema
    encoding: Encoding
    svm: Svm
    c: float
    backend: str
    regression: Regression | None = None
    calibration: Calibration | None = None  # Of a classifier.
    interim_rows: int | None = None  # If its run has not ended, the rows that it was fitted on.
    columns: tuple[Decision, ...] = ()  # What each was taken for, in words.

    @property
    def formulation(self) -> Formulation:
        return self.regression or Classification(self.svm.classes)

    def decisions(self, x: Rows, diagnostics: Diagnostics) -> Decisions:
        """Predict rows of the schema's columns, a block at a time."""
        scorer = Scorer(self.svm, usable_cores())
        warn_of_far_values(x, self.schema, diagnostics)
        width = 1 if is_sparse(self.svm.vectors) else self.encoding.count
        blocks = (self.encoding.apply(x, part) for part in row_blocks(x.shape[0], width))
        return self.formulation.predict(
            Decisions.joined(scorer.decisions(block) for block in blocks)
        )
