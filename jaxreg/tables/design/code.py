"""What the Python code of a formula's factor reads and does, as far as its syntax shows."""

import ast
import re

import numpy as np

MODULES = {"np", "contr"}  # that formulaic lets a formula use
# These learn from the fitted rows and remember it, whatever their other arguments compute.
REMEMBERING = "C|bs|cc|cr|cs|center|poly|scale|standardize"
LOOKING_UP = "apply|digitize|isin|map|replace"  # in their other arguments
OF_GAPS = "fillna|isna|isnull|notna|notnull|isnan|isfinite|nan_to_num"
ROW_BY_ROW = (  # besides NumPy's ufuncs, and all of `.str` and `.dt`
    f"{OF_GAPS}|I|Q|days|exp10|a?round|astype|between|clip|where|mask|select|to_numpy|values"
    "|eq|ne|[lg][te]|sub|mul|div|float64|e|pi|nan|inf"
)
# These must see all rows, those with gaps too.
MINDING_GAPS = f"{OF_GAPS}|[fb]fill|interpolate|combine_first|lag|shift|roll|diff|pct_change"
_QUOTED_NAME = r"""("[^"]*"|'[^']*')|`([^`]*)`"""  # backticks, but not those inside a string


class Code:
    def __init__(self, text: str):
        text = re.sub(_QUOTED_NAME, lambda found: found[1] or f" Q({found[2]!r}) ", text)
        tree = ast.parse(text.strip(), mode="eval").body
        nodes = list(ast.walk(tree))
        self.names = _names(tree)  # formulaic's own list lacks some, such as poly's
        self.is_row_by_row = _is_row_by_row(tree)
        powers = [n for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.BitXor)]
        self.has_caret = any(not isinstance(node.left, ast.Compare) for node in powers)
        first = tree.args[0] if isinstance(tree, ast.Call) and _word(tree) == "C" else None
        is_column = isinstance(first, ast.Name) or _word(first) == "Q"
        self.label = _names(first)[0] if first and is_column else None  # the column of C(column)
        # Each call that minds gaps becomes a column of its own, of which `rest` makes the factor.
        tests = [n for n in nodes if isinstance(n, ast.Call) and re.fullmatch(OF_GAPS, _word(n))]
        guarded = {name for node in tests for name in _names(node)}  # as by where(a.isna(), 0, a)
        rest = (extractor := _Extractor()).visit(tree)
        self.rest, self.parts = ast.unparse(rest), extractor.parts
        self.needed = [name for name in _names(rest) if name not in guarded]


class _Extractor(ast.NodeTransformer):
    def __init__(self) -> None:
        self.parts: list[str] = []

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_of_a_window = _word(getattr(node.func, "value", None)) == "rolling"
        if not (re.fullmatch(MINDING_GAPS, _word(node)) or is_of_a_window):
            return self.generic_visit(node)
        self.parts.append(ast.unparse(node))
        return ast.parse(f"Q({self.parts[-1]!r})", mode="eval").body


def _word(node: ast.AST | None) -> str:
    """The name of the function that is called, or of the attribute."""
    if isinstance(node, ast.Call):
        return node.func.id if isinstance(node.func, ast.Name) else _word(node.func)
    return node.attr if isinstance(node, ast.Attribute) else ""


def _names(tree: ast.AST) -> list[str]:
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    functions = [call.func for call in calls]
    variables = [node for node in nodes if isinstance(node, ast.Name) and node not in functions]
    local = {node.id for node in variables if isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    quoted = [ast.literal_eval(call.args[0]) for call in calls if _word(call) == "Q"]
    return [*(node.id for node in variables if node.id not in local | MODULES), *quoted]


def _is_row_by_row(node: ast.AST) -> bool:
    """Whether a row's value is sure to depend on that row alone. No trial could show as much."""
    word, parts = _word(node), list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        if re.fullmatch(REMEMBERING, word):
            return all(map(_is_row_by_row, node.args[:1]))
        if isinstance(node.func, ast.Attribute) and re.fullmatch(LOOKING_UP, word):
            column, *tables = (n for n in [node.func.value, *node.args] if ast.unparse(n) != "np")
            return _is_row_by_row(column) and not any(map(_names, tables))
        word = word if isinstance(node.func, ast.Name) else ""  # an attribute is judged as a part
    elif isinstance(node, ast.Attribute | ast.Subscript) and _word(node.value) in ("str", "dt"):
        return all(map(_is_row_by_row, ast.iter_child_nodes(node.value)))
    is_ufunc = getattr(getattr(np, word, None), "signature", "none") is None
    is_known = not word or is_ufunc or bool(re.fullmatch(ROW_BY_ROW, word))
    mixes = isinstance(node, ast.Subscript | ast.MatMult)
    return is_known and not mixes and all(map(_is_row_by_row, parts))
