"""Imports follow the layer order, and each framework is imported only by its own packages."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from repository import ROOT

LAYERS = ["cli", "deployments", "flows", "tasks", "schemas"]
PIPELINES = {"transactions", "prices"}
# Each pipeline's subpackages, lowest layer first. Its other modules are below all of them.
SUBPACKAGES = {
    "transactions": [
        "history",
        "label_events",
        "intake feature_plan",
        "dataset features",
        "batch_scoring model",
        "training stored_datasets stored_model",
        "evaluation",
        "review",
        "report",
    ],
    "prices": ["ingestion", "model", "prediction report"],
}


def iter_imports():
    """Yield (module, imported name) for every import in the source."""
    directories = {f"nightaudit.{layer}": ROOT / layer for layer in LAYERS} | {
        "nightaudit": ROOT / "src/nightaudit"
    }
    for name, directory in directories.items():
        for path in directory.rglob("*.py"):
            package = ".".join([name, *path.relative_to(directory).parts[:-1]])
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import):
                    yield from ((f"{package}.{path.stem}", alias.name) for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from ((f"{package}.{path.stem}", f"{base}.{alias.name}") for alias in node.names)


IMPORTS = list(iter_imports())


def get_layer_index(module):
    top, part, *_ = f"{module}.".split(".")
    return LAYERS.index(part) if top == "nightaudit" and part in LAYERS else len(LAYERS)


def find_importing_packages(*libraries):
    return {module.split(".")[1] for module, imported in IMPORTS if imported.split(".")[0] in libraries}


def test_no_module_imports_from_a_higher_layer():
    assert len(IMPORTS) > 500
    for module, imported in IMPORTS:
        assert get_layer_index(imported) >= get_layer_index(module), f"{module} imports {imported}"


def find_imports_within(package):
    """Return the (importer, imported) pairs among the direct children of `package`."""
    inside = [pair for pair in IMPORTS if all(name.startswith(f"{package}.") for name in pair)]
    pairs = {tuple(name.removeprefix(f"{package}.").split(".")[0] for name in pair) for pair in inside}
    assert len(pairs) > 5
    return {(importer, imported) for importer, imported in pairs if importer != imported}


def test_shared_packages_import_no_pipeline():
    importers = {
        importer for importer, imported in find_imports_within("nightaudit") if imported in PIPELINES
    }
    assert importers <= {*LAYERS, "__init__"}


@pytest.mark.parametrize("package", ["nightaudit", "nightaudit.transactions", "nightaudit.prices"])
def test_subpackages_have_no_import_cycle(package):
    graph = TopologicalSorter()
    for importer, imported in find_imports_within(package):
        graph.add(importer, imported)
    graph.prepare()


@pytest.mark.parametrize("pipeline", SUBPACKAGES)
def test_subpackages_of_a_pipeline_import_only_lower_ones(pipeline):
    rank = {name: index for index, names in enumerate(SUBPACKAGES[pipeline], 1) for name in names.split()}
    pairs = find_imports_within(f"nightaudit.{pipeline}")
    assert {
        (importer, imported)
        for importer, imported in pairs
        if rank.get(imported, 0) >= rank.get(importer, 0.5)
    } == set()


def test_the_detector_imports_no_ledger_and_no_engine():
    forbidden = (
        "nightaudit.storage",
        "nightaudit.transactions.dataset",
        "nightaudit.transactions.batch_scoring",
        "dask",
    )
    packages = "nightaudit.transactions.model.", "nightaudit.transactions.features."
    assert [pair for pair in IMPORTS if pair[0].startswith(packages) and pair[1].startswith(forbidden)] == []


def test_each_framework_stays_in_its_layers():
    assert find_importing_packages("keras", "tensorflow") == {"models", "transactions", "prices"}
    assert find_importing_packages("prefect") == {"deployments", "flows", "tasks"}
    assert find_importing_packages("pandera") == {"schemas", "parsing", "transactions"}
    assert find_importing_packages("distributed") == {"workers"}
    assert find_importing_packages("typer") == {"cli"}
