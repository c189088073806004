def test_marker_and_fixtures(pytester):
    pytester.makepyfile(
        """
        import pytest, torch

        @pytest.fixture
        def x(sync_device):
            return torch.tensor([1.0], device="cuda")  # A sync, but not in the test's body.

        @pytest.mark.max_syncs(0)
        def test_within(x):
            x + 1

        @pytest.mark.max_syncs(1)
        def test_over():
            x = torch.ones(1, device="cuda")
            x.item(), x.item()

        def test_log(x, sync_log):
            x.tolist()
            assert sync_log.count == 1
        """
    )
    result = pytester.runpytest_subprocess("-p", "synccount.pytest_plugin", "--sync-device=simulated")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*max_syncs(1) exceeded: 2 syncs (simulated*", "*.py:14 in test_over: 2 x item"])
