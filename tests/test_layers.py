import ast
from pathlib import Path

import shapaudit

LAYERS = [
    "__main__ __init__",
    "cli",
    "config",
    "compat",
    "auditing",
    "report",
    "pricing causal",
    "explain",
    "study",
    "result",
    "plots",
    "learning",
    "regression",
    "inference",
    "models",
    "trees",
    "io",
    "data datasets",
    "runtime limits",
    "arrays errors",
]


def test_imports_point_down_the_layers():
    depth = {name: k for k, names in enumerate(LAYERS) for name in names.split()}
    root, upward = Path(shapaudit.__file__).parent, []
    for path in root.rglob("*.py"):
        own = path.relative_to(root).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("shapaudit."):
                other = node.module.split(".")[1]
                if other != own and depth[other] <= depth[own]:
                    upward.append(f"{path.relative_to(root)} imports {node.module}")
    assert not upward
