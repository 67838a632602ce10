import ast

import pytest

from tests.support import ROOT

# Each part may import only those after it.
ORDER = [
    *("__main__", "cli", "api", "report", "harness", "cluster", "search", "tally", "backends"),
    *("solver", "export", "model", "evaluation", "scoring", "metrics", "certificate", "expansion"),
    *("distances", "data", "plain", "machine", "limits", "files", "garbage", "text", "errors"),
    *("arrays", "version"),
]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "krkgpu":
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_one_way(part):
    package = ROOT / "krkgpu"
    paths = [*package.glob(f"{part}.py"), *package.glob(f"{part}/**/*.py")]
    imported = {name for path in paths for name in imported_parts(path)}
    assert paths and imported <= set(ORDER[ORDER.index(part) :])
