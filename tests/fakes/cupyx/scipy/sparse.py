"""Sparse rows on the fake device. As CuPy's, they have 32-bit indices and no length."""

import numpy as np


class csr_matrix:
    def __init__(self, host):
        assert host.format == "csr" and host.indices.dtype == np.int32
        self.host, self.shape, self.dtype = host.copy(), host.shape, host.dtype
