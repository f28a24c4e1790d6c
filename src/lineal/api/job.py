"""The name by which `lineal.sklearn` imports `Job`."""

from lineal.jobs.job import Job

__all__ = ["Job"]
