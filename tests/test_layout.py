from graphlib import TopologicalSorter

import grimp


def test_there_is_no_import_circle():
    graph = grimp.build_graph("gateway", "combos", "evidence", "providers", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_no_test_file_imports_another():
    graph = grimp.build_graph("tests", cache_dir=None)
    tests = [module for module in graph.modules if module.rpartition(".")[2].startswith("test_")]
    assert tests
    assert not [module for module in tests if graph.find_modules_that_directly_import(module)]
