"""The name by which `lineal.sklearn` imports `array_input`."""

from lineal.jobs.inputs import array_input

__all__ = ["array_input"]
