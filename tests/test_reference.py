"""The docstrings are the reference, so they explain every argument and every field."""

import dataclasses
import enum
import inspect
import re

import pytest

import jaxreg
from jaxreg.tables.reading.table import Format

MODULES = [jaxreg, jaxreg.theory, jaxreg.plot, jaxreg.datasets, jaxreg.sklearn, jaxreg.course]
PUBLIC = {
    name if inspect.isclass(thing) else f"{module.__name__}.{name}".removeprefix("jaxreg."): thing
    for module in MODULES
    for name in module.__all__
    for thing in [getattr(module, name)]
}
CLASSES = {name: thing for name, thing in PUBLIC.items() if inspect.isclass(thing)}
# scikit-learn adds these to an estimator's class, with its own kind of docstring.
ADDED = re.compile(r"set_\w+_request")
MEMBERS = {
    f"{class_name}.{name}": getattr(cls, name)
    for class_name, cls in CLASSES.items()
    for base in cls.__mro__
    if base.__module__.startswith("jaxreg")
    for name in vars(base)
    if not (name.startswith("_") or ADDED.fullmatch(name) or issubclass(cls, enum.Enum))
}
FUNCTIONS = {name: thing for name, thing in (PUBLIC | MEMBERS).items() if inspect.isroutine(thing)}
FUNCTIONS["JaxRegressor"] = jaxreg.sklearn.JaxRegressor  # the only class that users construct


def entries(thing, heading):
    """From each name under a heading such as "Args:" to what the docstring says of it."""
    section = re.search(
        rf"^{heading}:\n((?:    .+\n?)+)", inspect.getdoc(thing) or "", re.MULTILINE
    )
    found = re.findall(
        r"^    (\S[^:]*): (.+(?:\n        .+)*)", section[1] if section else "", re.MULTILINE
    )
    return {name.strip("* "): words for names, words in found for name in names.split(",")}


def meaning(function_name, argument):
    """It follows an "As for `another`" to the words themselves."""
    words = entries(FUNCTIONS[function_name], "Args")[argument]
    other = re.fullmatch(r"As for `([\w.]+)`\.", words)
    return meaning(other[1], argument) if other else words


def fields_of(cls):
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls) if not field.name.startswith("_")]
    return [*getattr(cls, "_fields", ()), *getattr(cls, "__members__", ())]


def test_nothing_public_is_blank_or_an_alias():
    docs = {name: thing.__doc__ or "" for name, thing in (PUBLIC | MEMBERS).items()}
    assert len(docs) > 100
    assert [name for name, doc in docs.items() if not doc or doc.startswith("Alias for")] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_explains_each_of_its_arguments(name):
    arguments = set(inspect.signature(FUNCTIONS[name]).parameters) - {"self"}
    if name == "fit":
        arguments |= set(fields_of(Format))
    assert set(entries(FUNCTIONS[name], "Args")) == arguments
    assert all(len(meaning(name, argument).split()) >= 2 for argument in arguments)


@pytest.mark.parametrize("name", [name for name, cls in CLASSES.items() if fields_of(cls)])
def test_a_class_says_what_each_of_its_fields_is(name):
    assert list(entries(CLASSES[name], "Attributes")) == fields_of(CLASSES[name])
