collect_ignore = ["tests/models", "tests/synccount"]  # These need a pin's environment, where tests/release runs them.


def pytest_addoption(parser):
    parser.addoption("--every-step", action="store_true", help="kill runs at every step, not at a sample (minutes)")
    parser.addoption("--compile", action="store_true", help="also compile vLLM's CPU back end (minutes)")
    parser.addoption("--other-releases", action="store_true", help="also release on three other vLLMs (27 GB)")
    parser.addoption("--census", action="store_true", help="also take the whole census (minutes)")
    parser.addoption("--whole-old-repository", action="store_true", help="release all of an earlier init's (minutes)")
    parser.addoption("--release", metavar="PIN", help="only release this pin, with all the time for upstream's tests")
