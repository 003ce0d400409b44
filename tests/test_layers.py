import ast
from importlib.util import resolve_name

import pytest
from helpers import ROOT

ORDER = [
    *("cli", "demo", "scaffold", "deploy", "report", "engine", "evaluation", "models"),
    *("datasets", "store", "core", "compat", "parallel", "errors"),
]


def imports(layer):
    for path in [*ROOT.glob(f"idpl_mmseg/{layer}/*.py"), *ROOT.glob(f"idpl_mmseg/{layer}.py")]:
        package = ".".join(path.relative_to(ROOT).parts[:-1])
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ([*module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", ORDER)
def test_imports_point_down(layer):
    used = {parts[1] for parts in imports(layer) if parts[0] == "idpl_mmseg"}
    assert used <= {*ORDER[ORDER.index(layer) :], "__version__"}


def test_the_core_knows_nothing_of_mmseg():
    libraries = {parts[0] for parts in imports("core")}
    assert "torch" in libraries
    assert not any(name.startswith("mm") for name in libraries)
