"""Which cases of a test the README's command runs."""

import pytest


def slow(*values, **options):
    """One case of a parametrised test, which runs only with the other slow tests."""
    return pytest.param(*values, marks=pytest.mark.slow, **options)


def quick_only(cases, *quick):
    """All the `cases` of one parameter, of which those not named as `quick` are slow."""
    return [case if case in quick else slow(case) for case in cases]
