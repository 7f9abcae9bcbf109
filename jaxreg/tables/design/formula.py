"""Which columns a formula speaks of. formulaic parses it."""

import ast
import builtins
import contextlib
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from jaxreg.errors import JaxregError, import_extra

MODULES = {"np", "contr"}  # that formulaic lets a formula use
_QUOTED_NAME = r"""("[^"]*"|'[^']*')|`([^`]*)`"""  # backticks, but not those inside a string


class Formula:
    """The formula's own text runs as Python. Names and cells of the table are only looked up."""

    def __init__(self, text: str, intercept: bool):
        import_extra("formulaic", "formulas")
        from formulaic.parser.algos.tokenize import tokenize
        from formulaic.transforms import TRANSFORMS

        if not isinstance(text, str):
            raise JaxregError(f'formula must be text, such as "y ~ a * b", not {text!r}')
        self.text = text if intercept else f"{text} - 1"
        self.reserved = {*TRANSFORMS, *dir(builtins)}
        with explaining(text):
            tokens = [(token.kind.value, token.token) for token in tokenize(text)]
            self.looked_up = [code for kind, code in tokens if kind == "name"]
            in_code = [name for kind, code in tokens if kind == "python" for name in _names(code)]
        self.mentioned = list(dict.fromkeys([*self.looked_up, *in_code]))
        for (kind, code), (_, operator) in pairwise(tokens):
            if kind in ("name", "python") and operator in ("**", "^"):
                raise JaxregError(
                    f"in a formula, {operator} crosses terms, and leaves {code!r} as it is; for a "
                    "power, write I(x**2) or poly(x, 2)"
                )

    def named_columns(self, names: Sequence[str]) -> list[str]:
        """A name such as `Sum` or `float` inside a call is a column only if the table has it."""
        known = {*self.looked_up, *names}
        return [name for name in self.mentioned if name in known or name not in self.reserved]

    def sides(self, available: Sequence[str]) -> tuple[Any, Any]:
        """The parsed target and terms. A dot stands for the `available` columns."""
        from formulaic import Formula as Parsed
        from formulaic import SimpleFormula

        with explaining(self.text):
            context = {"__formulaic_variables_available__": available}
            parsed = Parsed.from_spec(self.text, context=context)
        left: Any = getattr(parsed, "lhs", None)
        right: Any = getattr(parsed, "rhs", None)
        if not all(isinstance(side, SimpleFormula) for side in (left, right)) or len(left) != 1:
            raise JaxregError(
                f'the formula {self.text!r} must have one target, then ~ and its terms: "y ~ a + b"'
            )
        if next(iter(left)) in right:
            raise JaxregError(f"the target {left} cannot also be a term of the formula")
        return left, right


def names_in(factor: Any) -> list[str]:
    method = factor.eval_method.value
    return [factor.expr] if method == "lookup" else _names(factor.expr)


def names_in_side(side: Any) -> list[str]:
    return list(dict.fromkeys(n for term in side for f in term.factors for n in names_in(f)))


def _names(code: str) -> list[str]:
    """The variables of a Python expression. formulaic's own list lacks some, such as poly's."""
    code = re.sub(_QUOTED_NAME, lambda found: found[1] or f" Q({found[2]!r}) ", code)
    nodes = list(ast.walk(ast.parse(code.strip(), mode="eval")))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    functions = [call.func for call in calls]
    variables = [node for node in nodes if isinstance(node, ast.Name) and node not in functions]
    local = {node.id for node in variables if isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    quoted = [ast.literal_eval(call.args[0]) for call in calls if ast.unparse(call.func) == "Q"]
    return [*(node.id for node in variables if node.id not in local | MODULES), *quoted]


@contextlib.contextmanager
def explaining(formula: str) -> Iterator[None]:
    """Whatever the user's own code raises is a mistake in the formula."""
    try:
        yield
    except JaxregError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise JaxregError(f"in the formula {formula!r}: {cause}") from error
