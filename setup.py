"""Builds in a new directory. In build/, stale modules of an earlier release would be packed too."""

from tempfile import TemporaryDirectory

from setuptools import setup

with TemporaryDirectory() as directory:
    setup(options={"build": {"build_base": directory}})
