"""Takes the real plugin's option, and needs no checkpoint."""


def pytest_addoption(parser):
    parser.addoption("--upstream")
