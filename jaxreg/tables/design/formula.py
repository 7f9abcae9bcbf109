"""Which columns a formula speaks of, and its mistakes that formulaic would take in silence."""

import builtins
import contextlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from jaxreg.errors import JaxregError, import_extra
from jaxreg.tables.design.code import Code

POWER = "for a power, write I(x**2) or poly(x, 2)"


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
            self.looked_up = [token for kind, token in tokens if kind == "name"]
            codes = [Code(token) for kind, token in tokens if kind == "python"]
        self.mentioned = [*dict.fromkeys([*self.looked_up, *(n for c in codes for n in c.names)])]
        self.labels = [code.label for code in codes if code.label]
        if any(code.has_caret for code in codes):
            raise JaxregError(f"in Python, ^ is not a power, and ** is; {POWER}")
        self._check_operators(tokens)

    def _check_operators(self, tokens: list[tuple[str, str]]) -> None:
        """Between terms they are no arithmetic, though they look it."""
        # With a name for each mention, a factor neither merges with itself nor cancels another.
        words = [f"f{i}" if kind in ("name", "python") else t for i, (kind, t) in enumerate(tokens)]
        factors = {word: token for word, (_, token) in zip(words, tokens) if word[0] == "f"}
        left, right = self._parse(" ".join(words), available=["others"])
        terms = [[factors.get(f.expr) for f in term.factors] for term in [*left, *right]]
        squared = [factors.get(word) for word, after in pairwise(words) if after in ("**", "^")]
        squared += [factor for term in terms for factor in term if term.count(factor) > 1]
        if name := next(filter(None, squared), None):
            raise JaxregError(f"a formula crosses terms, and {name!r} by itself is itself; {POWER}")
        taken_out = [word for word in factors if not any(factors[word] in term for term in terms)]
        on_the_left = " ".join(words).split("~")[0].split()
        if taken_out and ("." not in words or taken_out[0] in on_the_left):
            raise JaxregError(
                f"in a formula, - takes a term out, and {factors[taken_out[0]]!r} is not in; for a "
                "difference, write I(a - b)"
            )

    def named_columns(self, names: Sequence[str]) -> list[str]:
        """A name such as `Sum` or `float` inside a call is a column only if the table has it."""
        known = {*self.looked_up, *names}
        return [name for name in self.mentioned if name in known or name not in self.reserved]

    def sides(self, available: Sequence[str]) -> tuple[Any, Any]:
        """The parsed target and terms. A dot stands for the `available` columns."""
        left, right = self._parse(self.text, available)
        if next(iter(left)) in right:
            raise JaxregError(f"the target {left} cannot also be a term of the formula")
        return left, right

    def _parse(self, text: str, available: Sequence[str]) -> tuple[Any, Any]:
        from formulaic import Formula as Parsed
        from formulaic import SimpleFormula

        with explaining(self.text):
            context = {"__formulaic_variables_available__": available}
            parsed = Parsed.from_spec(text, context=context)
        sides: list[Any] = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
        is_simple = all(isinstance(side, SimpleFormula) for side in sides)
        if not is_simple or [len(term.factors) for term in sides[0]] != [1]:
            raise JaxregError(
                f"the formula {self.text!r} must have one target, then ~ and its terms: "
                '"y ~ a + b". Arithmetic goes inside I()'
            )
        return sides[0], sides[1]


@contextlib.contextmanager
def explaining(formula: str, hint: str = "") -> Iterator[None]:
    """Whatever the user's own code raises is a mistake in the formula."""
    try:
        yield
    except JaxregError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise JaxregError(f"in the formula {formula!r}: {cause}{hint}") from error
