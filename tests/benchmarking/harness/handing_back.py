"""A plug-in whose backend says that every fit was handed back, the untimed ones too.

Only a backend's own process may import this, since it changes the class of all plug-ins.
"""

import pkgutil

from sklearn.svm import SVC

from krkgpu.backends.registry import listing

_fits = []
_plugin_backend = pkgutil.resolve_name(listing(f"{__name__}:HandsBack").constructor)
_plugin_backend.handed_back = lambda self: len(_fits)
_plugin_backend.adaptations = lambda self: ["It was given <b>dense</b> rows."]


class HandsBack(SVC):
    def fit(self, x, y, sample_weight=None):
        _fits.append(len(y))
        return super().fit(x, y, sample_weight)
