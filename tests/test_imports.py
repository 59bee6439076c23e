"""import-linter checks the folders. It does not see a module that imports its own folder's `__init__.py`."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("jaguar_utils", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a circle raises CycleError, which names its modules
    assert order.index("jaguar_utils.train.loop") < order.index("jaguar_utils.train") < order.index("jaguar_utils.lab")
