"""LIBSVM itself as a backend: krkgpu bench --backends batch-cpu,bench.libsvm_plugin:Libsvm

It needs libsvm-official. ctypes releases the GIL, so its fits spread over the jobs.
"""

import numpy as np
from libsvm import svmutil
from scipy import sparse

from krkgpu.support.arrays import Floats, Ints


class Libsvm:
    def __init__(self, C: float, gamma: float, tol: float) -> None:
        self._options = f"-q -c {C!r} -g {gamma!r} -e {tol!r}"

    def fit(self, x: Floats, y: Ints) -> None:
        cache_mib = 1 + 4.2 * len(x) ** 2 / 2**20  # The whole kernel, as scikit-learn is given.
        # With labels of +1 and -1, LIBSVM's positive scores are those of +1.
        model = svmutil.svm_train(
            2.0 * y - 1, sparse.csr_matrix(x), f"{self._options} -m {cache_mib}"
        )
        self.support_ = np.array(model.get_sv_indices()) - 1
        self.dual_coef_, self.intercept_ = np.array(model.get_sv_coef()).T, [-model.rho[0]]
        self._model = model

    def decision_function(self, x: Floats) -> Floats:
        return np.ravel(svmutil.svm_predict([], sparse.csr_matrix(x), self._model, "-q")[2])
