import pytest

from support.page import settle


@pytest.fixture
def look(browser, run, tmp_path):
    """Open a report in Chromium. Any console message, error, dialog or request fails the test."""
    pages, faults = [], []

    def open_report(*arguments, width=1280, status=0, **options):
        assert run("report", *arguments, "-o", tmp_path / "report.html")[0] == status
        page = browser.new_page(viewport={"width": width, "height": 720}, **options)
        pages.append(page)
        page.on("request", lambda sent: sent.is_navigation_request() or faults.append(sent.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, faults.append)
        page.goto((tmp_path / "report.html").as_uri())
        settle(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert faults == []
