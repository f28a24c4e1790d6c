"""The name by which `lineal.sklearn` imports `Input`."""

from lineal.jobs.input import Input

__all__ = ["Input"]
