"""The nightly: move the tracking pin to upstream's newest release, and say what became of each patch."""
