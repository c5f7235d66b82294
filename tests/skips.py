"""The plugin behind `--fail-skips`, which CI passes: a test that lacks something fails and does not skip."""

import pytest

OPTIONAL = "optional: "
"""It starts the reason of a skip that stays one, because no installation could prevent it or none should."""


def skip_even_in_ci(reason):
    """Skip the test for lack of something that CI need not have, such as a privilege or AVX2."""
    __tracebackhide__ = True
    pytest.skip(OPTIONAL + reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(OPTIONAL):
            report.outcome, report.longrepr = "failed", f"--fail-skips forbids this skip: {reason}"
    return report
