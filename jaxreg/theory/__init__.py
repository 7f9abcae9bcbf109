"""Predict what the solvers will do, and check gradients against autodiff."""

from jaxreg.theory.gradient_check import GradientCheck, check_gradient
from jaxreg.theory.quadratic import Quadratic, analyse

__all__ = ["GradientCheck", "Quadratic", "analyse", "check_gradient"]
