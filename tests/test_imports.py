"""`.importlinter` orders the folders. This keeps the files inside them from tangling."""

import grimp

from esque.base.graphs import components


def test_no_import_cycle_has_more_than_two_files():
    """Imports inside functions and under `TYPE_CHECKING` count."""
    graph = grimp.build_graph("esque_syntax", "esque", "esque_lsp", cache_dir=None)
    tangles = components(graph.modules, graph.find_modules_directly_imported_by)
    assert [sorted(modules) for modules in tangles if len(modules) > 2] == []
