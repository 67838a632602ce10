"""The modules that the pickles of earlier releases name, and that no longer exist.

`pickle` imports each class by the name that it had. `provide` makes those imports work, and loads
nothing until one of them is made. Today's pickles name only the classes in `krkgpu.__all__`.
"""

import pkgutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OLD = "krkgpu.storage.old_pickles"
# For each old module, what takes the place of each class in it.
_CLASSES: dict[str, dict[str, str]] = {
    "krkgpu.api": {},
    "krkgpu.api.classifier": {"RbfClassifier": f"{_OLD}:OldClassifier"},
    "krkgpu.api.estimators": {"SVC": "krkgpu:SVC", "SVR": "krkgpu:SVR"},
    "krkgpu.api.grid_search": {
        "GridSearchCV": "krkgpu:GridSearchCV",
        "RandomizedSearchCV": "krkgpu:RandomizedSearchCV",
    },
    "krkgpu.api.pipeline": {
        "SavedColumns": f"{_OLD}:OldColumns",
        "PipelineWithoutProbabilities": "sklearn.pipeline:Pipeline",
    },
    "krkgpu.api.regressor": {"StandardisedRegressor": f"{_OLD}:OldRegressor"},
    "krkgpu.api.search_cv": {"SVCSearchCV": f"{_OLD}:OldSearch"},
    # The first release pickled the parts of a model one by one.
    "krkgpu.model": {"Model": "types:SimpleNamespace"},
    "krkgpu.expansion": {"Expansion": "types:SimpleNamespace"},
    "krkgpu.data": {},
    "krkgpu.data.features": {"Features": "types:SimpleNamespace"},
    "krkgpu.data.scaling": {"Scaling": "types:SimpleNamespace"},
    "krkgpu.data.schema": dict.fromkeys(["Schema", "Column", "Classes"], "types:SimpleNamespace"),
}


class _OldModules:
    """Finds and loads them, as one of `sys.meta_path`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _CLASSES:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, successor in _CLASSES[module.__name__].items():
            setattr(module, name, pkgutil.resolve_name(successor))


def provide() -> None:
    """It goes first, since an upgrade in place can leave the old packages' folders behind."""
    sys.meta_path.insert(0, _OldModules())
