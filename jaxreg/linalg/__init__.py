"""The linear algebra under the closed form: passes over rows, factors and refinement."""
