"""The checks themselves."""

import sys

import pytest


def test_a_connection_to_another_host_would_be_refused():
    # Raises the audit event alone; no socket is opened.
    with pytest.raises(RuntimeError, match="offline"):
        sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)
