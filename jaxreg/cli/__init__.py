"""The `jaxreg` command. Heavy imports wait inside the commands, so that `--help` is instant."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import jaxreg
from jaxreg.errors import JaxregError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _reading(text: str) -> Any:
    return Option(help=text, rich_help_panel="Reading the file", show_default=False)


def _solving(text: str) -> Any:
    return Option(help=text, rich_help_panel="Solver")


def _opening(text: str) -> Any:
    return Option(help=text, rich_help_panel="What the page opens on", show_default=False)


File = Annotated[
    Path, Argument(help="A text, xlsx, Parquet or Stata file, or - for standard input.")
]
Target = Annotated[str | None, Option("--target", "-t", help="The column to predict.")]
Features = Annotated[
    list[str] | None,
    Option(
        "--feature", "-f", help="A column to fit on; repeat it. By default, all that can serve."
    ),
]
Formula = Annotated[
    str | None, Option(help='In place of --target and --feature, such as "log(y) ~ a * b".')
]
Weights = Annotated[str | None, Option(help="The column of row weights.")]
Ridge = Annotated[float, Option(help="The penalty on the squared coefficients.")]
Intercept = Annotated[bool, Option(help="Fit an intercept.")]
Plot = Annotated[Path | None, Option(help="Save a figure in this file, such as fit.png.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Exclude = Annotated[list[str] | None, _reading("A column to leave out; repeat it.")]
Missing = Annotated[
    list[str] | None,
    _reading('A code for a missing value, such as -200; repeat it. With "", NA is a text level.'),
]
Totals = Annotated[str | None, _reading("For rows that seem to hold totals: keep or drop.")]
Skip = Annotated[str | None, _reading("Lines to leave out, counted from 1, such as 6-7,205-.")]
Header = Annotated[
    bool | None, _reading('With no header, the columns are "column 1", "column 2" and so on.')
]
RowNames = Annotated[bool | None, _reading("Each row starts with a name that has no header.")]
Encoding = Annotated[str | None, _reading("The text encoding, if not UTF-8.")]
Separator = Annotated[str | None, _reading("The character between cells.")]
Decimal = Annotated[str | None, _reading("The decimal mark: a point or a comma.")]
DateFormat = Annotated[str | None, _reading("How dates are written, such as %d/%m/%Y.")]
Sheet = Annotated[str | None, _reading("The sheet of a workbook, if not the first visible one.")]
Categorical = Annotated[list[str] | None, _reading("A column whose values are levels; repeat it.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print("jaxreg", jaxreg.__version__)
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Linear regression in JAX: one loss, four solvers, one answer."""


@app.command()
def demo(
    file: Annotated[
        Path | None, Argument(help="The original 50_Startups.csv, if you have it.")
    ] = None,
    out: Annotated[Path, Option(help="The folder for the figures and the explorer.")] = Path(
        "jaxreg-figures"
    ),
) -> None:
    """Fit profit to R&D spend by every solver, and draw what they do."""
    from jaxreg.cli.demo import run_demo

    with _plain_errors():
        run_demo(file, out)


@app.command()
def fit(
    context: typer.Context,
    file: File,
    target: Target = None,
    feature: Features = None,
    formula: Formula = None,
    weights: Weights = None,
    ridge: Ridge = 0.0,
    intercept: Intercept = True,
    errors: Annotated[str, Option(help="Standard errors: classical, or HC0 to HC3.")] = "classical",
    cluster: Annotated[str | None, Option(help="Cluster the errors by this column.")] = None,
    predict: Annotated[
        Path | None, Option(help="Print predictions for this file's rows, as CSV.")
    ] = None,
    interval: Annotated[
        str | None, Option(help="With --predict: confidence or prediction.")
    ] = None,
    plot: Plot = None,
    as_json: Json = False,
    solver: Annotated[
        str, _solving("least_squares, gradient_descent, sgd or conjugate_gradient.")
    ] = "least_squares",
    step_size: Annotated[float | None, _solving("On standardised data.")] = None,
    rtol: Annotated[float | None, _solving("The relative tolerance at which to stop.")] = None,
    momentum: Annotated[float | None, _solving("For gradient_descent.")] = None,
    max_steps: Annotated[
        int | None, _solving("For gradient_descent and conjugate_gradient.")
    ] = None,
    batch_size: Annotated[int | None, _solving("For sgd.")] = None,
    max_passes: Annotated[int | None, _solving("For sgd.")] = None,
    seed: Annotated[int | None, _solving("For sgd.")] = None,
    exclude: Exclude = None,
    missing: Missing = None,
    totals: Totals = None,
    skip: Skip = None,
    header: Header = None,
    row_names: RowNames = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    categorical: Categorical = None,
    stream: Annotated[
        bool | None, _reading("Read it in chunks. By default, if it is large.")
    ] = None,
) -> None:
    """Fit a table, and print the coefficients with their standard errors."""
    from jaxreg.cli import output

    _require_a_target(target, formula)
    options = _options(context, "predict", "interval", "plot", "as_json")
    options["solver"] = solver.replace("-", "_")
    if plot:
        options["stream"] = False
    with _plain_errors():
        _spare_inputs("--plot", plot, file, predict)
        if interval and not predict:
            raise JaxregError("--interval needs --predict")
        model = jaxreg.fit(file, target, feature, **options)
        predictions = model.predict(predict, interval) if predict else None
        if plot:
            from jaxreg.cli.figures import plot_model

            plot_model(model, plot)
        output.print_model(model, predictions, as_json)


@app.command()
def compare(
    context: typer.Context,
    file: File,
    target: Target = None,
    feature: Features = None,
    formula: Formula = None,
    weights: Weights = None,
    ridge: Ridge = 0.0,
    intercept: Intercept = True,
    plot: Plot = None,
    as_json: Json = False,
    exclude: Exclude = None,
    missing: Missing = None,
    totals: Totals = None,
    skip: Skip = None,
    header: Header = None,
    row_names: RowNames = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    categorical: Categorical = None,
) -> None:
    """Fit a table by every solver, and print the results side by side."""
    from jaxreg.cli import output

    _require_a_target(target, formula)
    with _plain_errors():
        _spare_inputs("--plot", plot, file)
        table = jaxreg.compare(file, target, feature, **_options(context, "plot", "as_json"))
        if plot:
            from jaxreg.cli.figures import plot_comparison

            plot_comparison(table, plot)
        output.print_comparison(table, as_json)


@app.command()
def explore(
    context: typer.Context,
    file: Annotated[
        Path | None, Argument(help="A text, xlsx, Parquet or Stata file. By default, the startups.")
    ] = None,
    target: Target = None,
    feature: Annotated[
        list[str] | None,
        Option("--feature", "-f", help="The one column to fit on, if several could serve."),
    ] = None,
    out: Annotated[Path, Option(help="The page to write.")] = Path("jaxreg-explorer.html"),
    step_size: Annotated[float | None, _opening("It multiplies a batch's summed gradient.")] = None,
    momentum: Annotated[float | None, _opening("The share of the velocity that is kept.")] = None,
    batch_size: Annotated[int | None, _opening("The rows of a step. By default, all.")] = None,
    sampling: Annotated[str | None, _opening("replacement, reshuffle, once or in_order.")] = None,
    seed: Annotated[int | None, _opening("It picks the random rows.")] = None,
    average: Annotated[bool | None, _opening("Average the iterates.")] = None,
    burn_in: Annotated[int | None, _opening("The steps that the average leaves out.")] = None,
    scaling: Annotated[str | None, _opening("Of the columns: raw, length or standard.")] = None,
    start: Annotated[str | None, _opening("INTERCEPT,SLOPE on the scaled columns.")] = None,
    moved: Annotated[
        list[str] | None, _opening("ROW,X,Y moves the point at that position, from 0; repeat it.")
    ] = None,
    exclude: Exclude = None,
    missing: Missing = None,
    totals: Totals = None,
    skip: Skip = None,
    header: Header = None,
    row_names: RowNames = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
) -> None:
    """Write a web page on which to try gradient descent and SGD on two columns."""
    from jaxreg.cli.explore import write_explorer

    with _plain_errors():
        _spare_inputs("--out", out, file)
        write_explorer(file, target, feature, out, _options(context, "out"))


@app.command()
def lessons(
    folder: Annotated[Path, Argument(help="Where to write them. No file is overwritten.")],
    source: Annotated[
        str | None,
        Option(
            help="From where each notebook installs jaxreg: a git URL, a wheel's URL or a path. "
            "By default, from where this copy came."
        ),
    ] = None,
) -> None:
    """Write the lessons and the homework, as notebooks that each run alone."""
    from jaxreg.cli.course import hand_out

    with _plain_errors():
        hand_out(folder, source)


@app.command()
def grade(
    folder: Annotated[Path, Argument(help="The submitted notebooks, in any folders inside it.")],
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("marks.csv"),
    timeout: Annotated[
        float, Option(min=1, help="Seconds for a notebook. A cell or a function gets a third.")
    ] = 90,
) -> None:
    """Mark homework notebooks. This runs the students' code, with all of your rights."""
    from jaxreg.cli.course import grade_all

    with _plain_errors():
        grade_all(folder, out, timeout)


def _options(context: typer.Context, *used_here: str) -> dict[str, Any]:
    """The command's other options that have a value. The library knows them by the same names."""
    skipped = {"file", "target", "feature", *used_here}
    given = {name: value for name, value in context.params.items() if value not in (None, ())}
    return {name: value for name, value in given.items() if name not in skipped}


def _require_a_target(target: str | None, formula: str | None) -> None:
    if target is None and formula is None:
        raise typer.BadParameter("give --target or --formula")


def _spare_inputs(option: str, output: Path | None, *inputs: Path | None) -> None:
    for file in inputs:
        if output and file and output.exists() and file.exists() and output.samefile(file):
            raise JaxregError(f"{option} is the file being read; name another")


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    from jaxreg.tables.names import printable

    try:
        yield
    except BrokenPipeError:  # such as from `| head`, which typer ends quietly
        raise
    except (JaxregError, OSError) as error:
        print("error:", printable(error), file=sys.stderr)
        raise typer.Exit(1) from error


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="jaxreg")
