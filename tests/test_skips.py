"""With `--fail-skips`, only the skips that are marked as optional remain."""

from tests import skips

pytest_plugins = ["pytester"]


def test_a_missing_model_or_package_fails_and_a_missing_privilege_skips(pytester):
    pytester.makepyfile(
        test_package="import pytest; pytest.importorskip('no_such_package')",
        test_others="""
            import pytest
            from tests.skips import skip_even_in_ci

            def test_model():
                pytest.skip("needs a model")

            def test_privilege():
                skip_even_in_ci("needs root")
        """,
    )
    result = pytester.runpytest_inprocess("--continue-on-collection-errors", plugins=[skips])
    result.assert_outcomes(errors=1, failed=1, skipped=1)
