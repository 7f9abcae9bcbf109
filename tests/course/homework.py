"""The assignments' scripts, and answers to put in their blanks."""

import ast

from tests.oracles import ROOT

FOLDER = ROOT / "tutorials" / "assignments"
SCRIPTS = sorted(FOLDER.glob("[0-9]*.py"))


def functions_of(*paths):
    """The source of each function, by its name."""
    source = "\n".join(path.read_text("utf-8") for path in paths)
    definitions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    return {node.name: ast.get_source_segment(source, node) for node in definitions}


def filled_in(text, script, answers):
    """Some `text` of a script, with those of the `answers` that it has blanks for."""
    for name, blank in functions_of(script).items():
        text = text.replace(blank, answers.get(name, blank))
    return text


SOLUTIONS = functions_of(*(FOLDER / "solutions").glob("*.py"))
OTHER_STYLES = functions_of(ROOT / "tests" / "course" / "other_styles.py")
