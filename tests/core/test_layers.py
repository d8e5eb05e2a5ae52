"""Imports point down the list of layers, and the core never imports a plug-in."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = [
    *(
        "cli",
        "ui",
        "trainer",
        "plugin",
        "signatures",
        "api",
        "notebook",
        "commands",
        "spotting",
        "curate",
        "measure",
        "training",
        "search",
    ),
    *("models", "loading", "engine", "report", "formats", "data"),
    *("devices", "parallel", "progress", "option_names", "errors"),
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    wrong = []
    for path in (ROOT / "synth").rglob("*.py"):
        layer = Path(path.relative_to(ROOT / "synth").parts[0]).stem
        allowed = LAYERS[LAYERS.index(layer) :] if not layer.startswith("__") else LAYERS
        wrong += [
            (path.name, n)
            for n in imported(path)
            if n.startswith("synth.") and n.split(".")[1] not in allowed
        ]
    assert wrong == []


def test_what_benchmarks_and_examples_import_from_synth_is_there():
    for script in [*ROOT.glob("benchmarks/*.py"), *ROOT.glob("examples/*.py")]:
        for node in ast.walk(ast.parse(script.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("synth"):
                module = __import__(node.module, fromlist=[alias.name for alias in node.names])
                assert all(hasattr(module, alias.name) for alias in node.names), (script.name, node.module)


def test_no_module_imports_itself_by_way_of_others():
    files = [path for folder in ("synth", "generators", "mixes") for path in (ROOT / folder).rglob("*.py")]
    modules = {module_name(path): path for path in files}
    graph = {name: {*modules} & {*imported_by(name, path)} - {name} for name, path in modules.items()}
    assert len([*TopologicalSorter(graph).static_order()]) == len(modules)


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["synth", *parts[parts[0] == "synth" :]]).removesuffix(".__init__")


def imported_by(name, path):
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
            is_package = (ROOT / base.replace(".", "/")).is_dir() or base == package
            yield from names if is_package else [base]
