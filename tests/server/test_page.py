"""The page's jobs, in real Chromium."""

import shutil
import threading
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from flymem import Memory
from flymem.integrations.server.rendering import REASON_OF
from flymem.ranking.scorer import WeightedSum
from tests.conftest import skip_or_fail
from tests.integrations.conftest import word_counts
from tests.server.conftest import ADA, OWNER, serving

MARKUP = """</textarea></pre>"'><script>alert(1)</script><img src=x onerror=alert(1)>{{ 7*7 }} &amp; #?/"""


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)):
        skip_or_fail("needs Chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(120_000)  # The first search may compile the kernels.
        yield context.new_page()


@pytest.fixture
def ada(store):
    return store.scope("users/ada")


def press(page, name):
    page.get_by_role("link", name=name, exact=True).or_(
        page.get_by_role("button", name=name, exact=True)
    ).first.click()
    page.wait_for_load_state()


def listed(page, heading=None):
    within = page.locator("section", has=page.get_by_role("heading", name=heading)) if heading else page
    return within.locator("li .text").all_inner_texts()


def test_browsing_by_namespace_time_and_session(page, location):
    start = datetime(2026, 3, 1, 12, tzinfo=UTC)
    with Memory(location, embedder=word_counts) as store, serving(store) as url:
        store.scope("work").remember("a note for work")
        store.scope("users/ada").remember_many(
            {"text": f"day {n}", "at": start + timedelta(days=n), "session": f"week {n // 7}"}
            for n in sorted(range(60), key=str)
        )
        page.goto(url)
        page.get_by_label("Token").fill("not the token")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text("not right")
        page.get_by_label("Token").fill(OWNER)
        press(page, "Sign in")
        press(page, "users/ada")
        assert listed(page) == [f"day {n}" for n in range(59, 9, -1)]
        press(page, "Older")
        assert listed(page) == [f"day {n}" for n in range(9, -1, -1)]
        page.get_by_label("Day").fill("2026-03-20")
        press(page, "Go to day")
        assert listed(page)[0] in ("day 18", "day 19")  # The day ends in the server's time zone.
        press(page, "Sessions")
        assert page.locator(".name").all_inner_texts() == [f"week {n}" for n in range(8, -1, -1)]
        press(page, "week 1")
        assert listed(page) == [f"day {n}" for n in range(7, 14)]
        press(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()


def test_searching_the_reasons_and_the_context(page, url, ada):
    ada.remember_many(["the kiln is fired on Fridays", "the glaze needs stirring"])
    page.goto(f"{url}/?token={ADA}")
    assert ADA not in page.url
    page.get_by_label("Search memories").fill("kiln")
    press(page, "Search")
    assert listed(page) == [hit.text for hit in ada.recall("kiln")]
    page.get_by_text("Why it is number 1").click()
    expect(page.get_by_role("row", name="Has the words searched for")).to_be_visible()
    press(page, "See as context")
    assert page.locator("pre").text_content() == ada.context("kiln").text + "\n"


def test_every_signal_has_words():
    assert set(WeightedSum.names) <= set(REASON_OF)


def test_correcting_pinning_replacing_and_forgetting(page, url, ada):
    home = ada.remember("I live in Gent")
    guess = ada.remember("Ada speaks Dutch", kind="inference", sources=[home.id], derived=True)
    page.goto(f"{url}/?token={ADA}")
    press(page, guess.text)
    assert listed(page, "Sources") == [home.text]
    press(page, home.text)
    press(page, "Correct")
    ada.revise(home.id, "I live in Gand")
    page.get_by_label("What it should say").fill("I live in Ghent")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed while you were typing")
    press(page, "Save")
    assert listed(page, "History") == ["I live in Ghent", "I live in Gand", "I live in Gent"]
    press(page, "Pin")
    expect(page.get_by_role("status")).to_contain_text("Pinned")
    press(page, "Correct")
    page.get_by_label("What it should say").fill("I live in Lisbon")
    page.get_by_label("Things have changed").check()
    press(page, "Save")
    assert [record.text for record in ada.list(pinned=True)] == ["I live in Lisbon"]
    press(page, "Unpin")
    press(page, "I live in Ghent")
    assert (listed(page, "Replaced by"), ada.list(pinned=True)) == (["I live in Lisbon"], [])
    press(page, "Forget")
    assert (listed(page, "Erased with it"), len(ada)) == ([guess.text], 3)
    press(page, "Keep it")
    press(page, "Forget")
    press(page, "Forget it, and what was derived from it")
    assert listed(page) == [record.text for record in ada.list()] == ["I live in Lisbon"]


def test_the_keyboard_alone_finds_and_forgets(page, url, ada):
    def enter_on(text):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.innerText") == text:
                with page.expect_navigation():
                    return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reaches {text!r}")

    ada.remember("the kiln is fired on Fridays")
    page.goto(f"{url}/?token={ADA}")
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.type("kiln")
    for text in ("Search", "the kiln is fired on Fridays", "Forget", "Forget it"):
        enter_on(text)
    assert len(ada) == 0


@pytest.mark.parametrize("width", [320, 1200])
def test_markup_and_very_long_texts_stay_text_and_fit_the_screen(page, url, store, width):
    text = f"\n{MARKUP}\n{'x' * 5000} {'many words ' * 30_000}the end"
    memory = store.scope(MARKUP)
    labels = {"speaker": MARKUP, "session": MARKUP, "metadata": {MARKUP: "y" * 9000}, "pinned": True}
    memory.remember(MARKUP, id=MARKUP, **labels)
    memory.revise(MARKUP, text)
    page.set_viewport_size({"width": width, "height": 700})

    def check():
        assert page.locator("script, main img, [onerror]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert "<script>" in page.locator("main").text_content()

    page.goto(f"{url}/?token={OWNER}")
    for view in ("Sessions", "Pinned", "Context", "Timeline"):
        check()
        press(page, view)
    page.get_by_label("Search memories").fill(MARKUP)
    press(page, "Search")
    check()
    page.locator("a.text").click()
    page.wait_for_load_state()
    check()
    press(page, "Correct")
    check()
    assert page.locator("textarea").input_value() == text
    page.locator("textarea").evaluate("field => field.value += '!'")
    press(page, "Save")
    assert memory.get(MARKUP).text == text + "!"
    press(page, f"Read all {len(text) + 1:,} characters")
    assert page.locator("pre").text_content() == text + "!"


def test_another_site_can_neither_act_nor_frame_nor_sign_in(page, url, ada, write):
    """Another port of the same host is the hard case: the browser sends our cookie with its requests."""
    ada.remember("the kiln is fired on Fridays", id="kiln")
    site = write(
        "site/index.html",
        f'<form action="{url}/forget?id=kiln" method="post"><button>Win</button></form>'
        f'<a href="{url}/?token={OWNER}">Enter</a><iframe src="{url}/"></iframe>',
    )
    page.goto(f"{url}/?token={ADA}")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parent)
    ) as other:
        threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
        for name, outcome in [("Win", "Not allowed"), ("Enter", "Sign in")]:
            page.goto(f"http://127.0.0.1:{other.server_port}/")
            assert "kiln" not in page.frames[1].content()
            press(page, name)
            expect(page.get_by_role("heading")).to_have_text(outcome)
        other.shutdown()
    page.goto(url)
    assert listed(page) == ["the kiln is fired on Fridays"]
