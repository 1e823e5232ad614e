"""Python runs this at start-up where a test has put this folder on PYTHONPATH."""

from tests.stand_in.library import start_from_environment

start_from_environment()
