"""Minimisation."""

__all__: list[str] = []
