"""These tests download models, so only `make test-models` runs them."""

import os

collect_ignore_glob = [] if os.environ.get("DIFFTEST_TEST_MODELS") else ["test_*.py"]
