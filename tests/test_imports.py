from graphlib import TopologicalSorter

import grimp


def test_no_module_is_in_an_import_cycle():
    """The graph has imports within functions and under TYPE_CHECKING too."""
    graph = grimp.build_graph("framework", "bundles", "forward_models", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
