"""Imports run one way, and the heavy ones wait until they are needed."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import bellcert

PACKAGE = Path(bellcert.__file__).parent


def imports():
    """For each module, the package's modules that it imports as it loads."""
    files = {
        ".".join(p.relative_to(PACKAGE.parent).with_suffix("").parts): p
        for p in PACKAGE.rglob("*.py")
    }
    graph = {}
    for module, path in files.items():
        statements = [
            n for n in ast.parse(path.read_text("utf-8")).body if isinstance(n, ast.ImportFrom)
        ]
        names = {x for n in statements for a in n.names for x in (n.module, f"{n.module}.{a.name}")}
        graph[module] = names & files.keys()
    return graph


def test_imports_have_no_cycle():
    graph = imports()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_the_certificates_know_nothing_of_planning_or_running():
    later = ("._planning", "._run", "._report", "._cli", "._analysis", "._study", ".empire")
    used = {
        name for module, names in imports().items() if "._certificates" in module for name in names
    }
    assert [name for name in used if any(stage in name for stage in later)] == []


def test_the_core_does_not_import_the_paper():
    core = {module: names for module, names in imports().items() if ".empire" not in module}
    assert [
        module for module, names in core.items() if any(".empire" in name for name in names)
    ] == []


def test_importing_the_package_loads_nothing_heavy():
    code = (
        "import bellcert, sys; print({'numba', 'scipy', 'polars', 'gymnasium'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "set()\n"
    )


def test_every_public_name_exists():
    assert all(getattr(bellcert, name) is not None for name in bellcert.__all__)
