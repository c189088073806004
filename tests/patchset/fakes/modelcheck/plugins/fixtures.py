"""No fixture, and the real choice of test files."""

pytest_plugins = ["modelcheck.plugins.collection"]
