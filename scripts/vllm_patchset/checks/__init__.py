"""The checks that a wheel must pass. They run in the pin's environment, on stock and patched alike."""
