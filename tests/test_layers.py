import ast
import sys
from graphlib import TopologicalSorter

import grimp

from tests.support import ROOT, run_python


def test_the_rules_import_only_the_standard_library():
    imported = set()
    for path in (ROOT / "mafia_workflow/rules").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    assert imported - sys.stdlib_module_names == {"mafia_workflow"}


def test_imports_point_down_the_layers():
    result = run_python("-c", "from importlinter.cli import lint_imports; exit(lint_imports(no_cache=True))")
    assert result.returncode == 0, result.stdout


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("mafia_workflow", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # A circle raises CycleError, which names its modules.
    assert order.index("mafia_workflow.errors") < order.index("mafia_workflow.run")


def test_scripted_games_and_dry_runs_import_no_heavy_library():
    script = """
import contextlib, sys
from mafia_workflow.cli import main
for arguments in (["play", "--json"], ["train", "--dry-run"]):
    with contextlib.suppress(SystemExit):
        main(arguments)
print("loaded:", sorted({"torch", "agentscope", "ray", "transformers", "openenv"} & set(sys.modules)))
"""
    output = run_python("-c", script).stdout
    assert "settings are valid" in output
    assert output.endswith("loaded: []\n")
