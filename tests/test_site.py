"""The built manual, in a browser."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.helpers import ROOT, python

pytestmark = pytest.mark.docs
CUT_OFF = """selector => [...document.querySelectorAll(selector)]
    .filter(part => part.scrollWidth > part.clientWidth + 1).map(part => part.innerText.slice(0, 60))"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done = python("-m", "mkdocs", "build", "--site-dir", folder, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(params=["disk", "served"])
def address(request, site):
    if request.param == "disk":
        yield site.as_uri()
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


FOUND = {
    "--total_steps": "flags.html",
    "--by": "flags.html",
    "rl.run_rl": "api.html",
    "batch_postprocess": "callbacks.html",
}


@pytest.mark.parametrize(("query", "page"), list(FOUND.items()))
def test_a_flag_and_a_function_are_found_without_the_network(browser, address, query, page):
    tab, asked = browser.new_page(viewport={"width": 1280, "height": 720}), []
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto(f"{address}/tutorials/go.html")
    tab.mouse.wheel(0, 5000)
    box = tab.locator(".md-search__input")
    assert 0 <= box.bounding_box()["y"] < 100
    box.press_sequentially(query)
    tab.wait_for_selector(
        f".md-search-result__item:nth-child(-n+3) .md-search-result__link[href*='{page}']", state="attached"
    )
    assert [url for url in asked if not url.startswith((address, "data:"))] == []
    tab.close()


@pytest.mark.parametrize(("width", "parts"), [(1280, "html, .md-typeset__scrollwrap, pre > code"), (390, "html")])
def test_no_page_scrolls_sideways(browser, site, width, parts):
    tab, found = browser.new_page(viewport={"width": width, "height": 720}), {}
    for page in sorted(set(site.rglob("*.html")) - {site / "404.html"}):
        tab.goto(page.as_uri())
        found[page.name] = tab.evaluate(CUT_OFF, parts)
    tab.close()
    assert len(found) > 30 and {name: cut for name, cut in found.items() if cut} == {}
