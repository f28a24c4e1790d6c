"""No files import each other in a circle, even inside functions or for type checking."""

import graphlib

import grimp


def test_imports_form_no_circle():
    graph = grimp.build_graph("lineal", cache_dir=None)
    # The package's own file names its public members for type checkers, and loads them on use.
    modules = graph.modules - {"lineal"}
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(modules) > 100
