"""The console in a browser tab, in the words of its user."""

from contextlib import closing, contextmanager

import pytest
from browser import CHROMIUM, Browser, Page

OUTCOME = "#result[aria-busy=false] > :is(.card, .error)"


def started_browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("neither chromium-headless-shell nor chromium is installed")
    return closing(Browser(tmp_path_factory.mktemp("chromium")))


class Console(Page):
    def __init__(self, browser, url):
        super().__init__(browser)
        self.url = url

    def visit(self, address, title):
        self.open(f"{self.url}/#/{address}")
        self.until(lambda: self.texts("h1") == [title], f"the title {title!r}")

    def run(self, request=None):
        if request is not None:
            self.click("[role=tab]", "JSON")
            self.fill("textarea", request)
        self.click("#run")
        self.wait(OUTCOME)

    def outputs(self):
        """The values shown, by name."""
        assert not self.texts(".error")
        names = self.texts("figure > figcaption code")
        return dict(zip(names, self.texts("figure > :last-child:is(p), figure pre"), strict=True))

    def rows(self, selector):
        return self.each(f"{selector} tbody tr", "[...e.cells].map((cell) => cell.textContent)")

    def use_key(self, key):
        self.wait("dialog[open]")
        self.fill("#key-text", key)
        self.press("Enter")

    def code(self, language):
        self.click("[role=tab]", language)
        return self.texts("#request pre")[0]


@contextmanager
def console_of(browser, url):
    """Also requires that the page threw nothing, broke no policy, and asked no other server."""
    with closing(Console(browser, url)) as console:
        yield console
        assert not console.faults()
        fetched = [each for each in console.requested_urls() if not each.startswith("data:")]
        assert all(each.startswith(f"{console.url}/") for each in fetched), fetched
