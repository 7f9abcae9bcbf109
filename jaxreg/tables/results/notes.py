"""What a fit did to the table, and why any of its figures is blank."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxreg.tables.design.matrix import Matrix
from jaxreg.tables.names import counted, listed
from jaxreg.tables.results.hypotheses import FTest
from jaxreg.tables.results.inference import INTERCEPT, Inference


def notes_on_the_table(matrix: Matrix) -> Iterator[str]:
    design = matrix.design
    tally, features = design.tally, design.features
    yield from design.table.notes
    if tally.n_missing:
        counts = dict(tally.missing_in.most_common())
        by_column = counted(counts) if len(counts) > 1 else f"in {listed(list(counts))}"
        yield f"Rows dropped for missing values: {tally.n_missing:,} ({by_column})."
    if tally.n_zero_weight:
        yield f"Rows dropped for a weight of 0: {tally.n_zero_weight:,}."
    if totals := design.dropped_totals:
        first = design.table.locate(next(iter(totals.values())))
        yield f"Rows dropped as totals: {len(totals):,}, from {first}."
    for name, why in design.left_out.items():
        yield f"Left out {name!r}: {why}."
    terms = set(matrix.terms)  # a formula has names of its own, and may choose another base
    with_base = [f for f in features if f.has_base and f.levels and f.terms[0] in terms]
    if bases := [f"{feature.name}[{feature.levels[0]}]" for feature in with_base]:
        yield f"Base levels: {listed(bases)}."

    columns = design.columns
    for name, unit in {c.name: c.reading.unit for c in columns if c.reading.unit}.items():
        yield f"Took {unit!r} off the numbers of {name!r}."
    readings = {c.name: c.reading for c in columns if not (c.is_own and c.reading.kind == "date")}
    if dates := [name for name, reading in readings.items() if reading.kind == "date"]:
        yield f"Counted in days since 1970: {listed(dates)}."
    if times := [name for name, reading in readings.items() if reading.kind == "time"]:
        yield f"Counted in hours, or in minutes if written as m:ss: {listed(times)}."


def notes_on_the_figures(inference: Inference, f_test: FTest, terms: pd.Index) -> Iterator[str]:
    yield from _on_undetermined_terms(inference, terms)
    if inference.ridge:
        size = f"{'up to ' * np.ndim(inference.factor.moments.ridge_std)}{inference.ridge:g}"
        yield f"Ridge {size} biases the coefficients, so classical inference does not apply."
    elif np.isnan(inference.degrees_of_freedom):
        yield "No degrees of freedom are left to estimate errors from."
    elif inference.loaded is not None and (count := inference.alone.sum()):
        note = (
            f"Rows that alone fix a parameter, with leverage 1: {count:,}. They have no "
            "studentised residual, influence or Cook's distance."
        )
        if inference.errors in ("HC2", "HC3"):
            note += f" What rests on one has no {inference.errors} error."
        yield note
    if inference.degrees_of_freedom == 1:
        yield "One degree of freedom is too few for studentised residuals."
    if np.isnan(inference.r_squared):
        yield "The target is constant, so it has no R²."
    if inference.unsettled:
        yield (
            "The solver stopped too far from the optimum for tests, intervals and AIC; lower "
            "rtol, or use least_squares."
        )
    if inference.exact:
        yield "The fit is exact up to rounding, so it has no tests, AIC or studentised residuals."
    elif inference.cancelled.any():
        names = list(terms.insert(0, INTERCEPT)[inference.cancelled])
        cause = (
            "the clusters are too few" if inference.n_clusters else "their rows are fitted exactly"
        )
        yield f"No standard error, as {cause}: {listed(names)}."
    is_explained = np.isnan(inference.variance) or inference.exact or inference.unsettled
    if f_test.why_not and not is_explained:
        yield f"No F test: {f_test.why_not}."
    if inference.n_clusters == 1:
        yield "All rows are in one cluster, from which no error can be estimated."
    elif inference.n_clusters:
        yield f"Standard errors are clustered, in {inference.n_clusters:,} clusters."
    elif inference.errors != "classical":
        yield f"Standard errors are robust ({inference.errors})."


def _on_undetermined_terms(inference: Inference, terms: pd.Index) -> Iterator[str]:
    constant = list(terms[inference.whiten.constant])
    collinear = list(terms[inference.whiten.collinear])
    if constant:
        yield f"Constant, so given no effect, no VIF and no standard error: {listed(constant)}."
    if collinear:
        units = "on standardised columns" if inference.is_tall else "in their own units"
        yield (
            f"Collinear, so given no standard error: {listed(collinear)}. Nor have they a VIF. "
            f"The solution is not unique; this one is the shortest {units}."
        )
    if (constant or collinear) and not inference.factor.moments.has_ridge:
        if inference.has_intercept and not inference.whiten.intercept_is_determined:
            yield "The intercept can trade against those, so it has no standard error either."
        if inference.is_tall:
            yield "A new row that breaks their pattern gets no prediction."
