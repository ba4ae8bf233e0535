"""One test for each operator and backend: `pytest --pyargs difftest.suite`."""
