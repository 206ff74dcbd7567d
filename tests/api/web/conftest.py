import os

import pytest

from tests.api.rest.conftest import make_server  # noqa: F401
from tests.api.web.browser import CHROMIUM, chromium


@pytest.fixture(scope="module")
def browser():
    """For one module at a time, since Playwright keeps an event loop running in this thread."""
    if not CHROMIUM and os.environ.get("CI") != "true":
        pytest.skip("chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test on a script error or a breach of the page's policy."""
    page, faults = browser.new_page(viewport={"width": 1360, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
    yield page
    page.close()
    assert not faults
