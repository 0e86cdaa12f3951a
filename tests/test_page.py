"""The server's page, in a real browser."""

import shutil
import urllib.parse

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from serving import in_this_process

from nc import limits

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
expect.set_options(timeout=20_000)

DOUBTFUL = "Die Quittung belegt den Vorsteuerabzug."
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture(scope="module")
def url(bundled, tmp_path_factory):
    with in_this_process(bundled, tmp_path_factory.mktemp("page") / "suggestions.tsv") as address:
        yield address


@pytest.fixture
def blank(browser):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


@pytest.fixture
def page(blank, url):
    blank.goto(url)
    expect(blank.locator("#count")).to_contain_text("0 of")
    return blank


def translate(page, text="Ich bin müde.", expected="I'm tired."):
    page.fill("#source", text)
    expect(page.locator("#translation:not(.stale)")).to_contain_text(expected)


def choose_file(page, name, text):
    page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": text.encode()})


@pytest.mark.parametrize(("width", "scheme"), [(320, "dark"), (1200, "light")])
def test_it_marks_doubts_explains_fits_and_is_accessible(blank, url, width, scheme):
    page, fetched = blank, []
    page.on("request", lambda request: fetched.append(request.url))
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    page.goto(url)
    markup = "<img src='x' onerror='document.title=1'>"
    translate(page, f"Ich bin müde.\n\nIch bin müde. {DOUBTFUL} {markup}", "<img src=")
    [doubtful] = page.locator("#translation mark").all_inner_texts()
    assert "tired" not in doubtful
    expect(page.locator("#doubts li").first).to_contain_text("Line 3")
    assert (
        {"Quittung", "belegt", "Vorsteuerabzug."}
        >= set(page.locator("#marks mark").all_inner_texts())
        != set()
    )
    expect(page.locator("#lines")).to_be_hidden()
    page.press("#details summary", "Enter")
    expect(page.locator("#lines li").last).to_contain_text(DOUBTFUL)
    expect(page.locator("table").last).to_contain_text("Accounts for your text")
    assert (page.title(), page.locator("img").count()) == ("noisy-channel", 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert all(one.startswith(url) for one in fetched)
    assert Axe().run(page).response["violations"] == []


def test_copying_swapping_and_detecting_by_keyboard(page):
    translate(page)
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#status")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == "I'm tired."
    page.press("#swap", "Enter")
    expect(page.locator("#source")).to_have_value("I'm tired.")
    expect(page.locator("#translation[lang=de]")).to_have_text("Ich bin müde.")
    page.select_option("#source-language", "auto")
    expect(page.locator("#status")).to_contain_text("English")
    page.press("#source", "Control+z")
    expect(page.locator("#source")).to_have_value("Ich bin müde.")


def test_an_old_translation_never_looks_current(page):
    translate(page)
    page.route("**/translate", lambda route: None)  # never answered
    page.fill("#source", "Wo ist der Hund?")
    assert page.locator("#translation.stale[aria-busy=true]").count()
    assert (page.inner_text("#status"), page.is_disabled("#copy")) == ("Translating…", True)
    assert Axe().run(page).response["violations"] == []
    page.click("#clear")
    assert (page.inner_text("#translation"), page.inner_text("#status")) == ("", "")


def test_it_recovers_from_a_failed_start_a_restart_and_a_reload(blank, bundled):
    page = blank
    page.route("**/languages", lambda route: route.abort(), times=1)
    with in_this_process(bundled) as url:
        page.goto(url)
        translate(page)
    page.fill("#source", "Ich habe Hunger.")
    expect(page.locator("#error")).to_contain_text("can’t be reached. Trying again")
    with in_this_process(bundled, port=urllib.parse.urlsplit(url).port):
        expect(page.locator("#translation")).to_have_text("I'm hungry.")
        expect(page.locator("#error")).to_be_empty()
        page.reload()
        expect(page.locator("#translation")).to_have_text("I'm hungry.")
        assert page.locator("#lines form:not([hidden])").count() == 0  # suggestions are off


def test_failures_are_said_in_the_users_words(blank, bundled):
    page, error = blank, blank.locator("#error")
    with in_this_process(bundled, api_key="sesame") as url:
        page.goto(url)
        page.fill("#source", "Ja.")
        expect(error).to_contain_text("needs an API key")
        page.fill("#key input", "barley")
        expect(error).to_have_text("That API key is wrong.")
        page.fill("#key input", "sesame")
        translate(page)
        page.fill("#source", "a " * limits.REQUEST_CHARACTERS)
        expect(error).to_contain_text("over 20,000 characters")
        page.route("**/translate", lambda route: route.fulfill(status=500, json={"error": "x"}))
        page.fill("#source", "Nein.")
        expect(error).to_contain_text("The server failed")
        expect(page.locator("#translation")).to_be_empty()


def test_a_correction_is_kept_unless_the_server_fails(page):
    translate(page, "Ich bin müde.\nDas ist mein Hund.", "dog")
    page.click("#details summary")
    box, button = (page.locator(f"#lines {one}").last for one in ("textarea", "button"))
    page.fill("#line-1 textarea", "A draft")
    box.fill("That there is my hound.")
    page.route("**/suggest", lambda route: route.abort(), times=1)
    button.press("Enter")
    expect(page.locator("#line-2")).to_contain_text("Not saved")
    button.press("Enter")
    expect(page.locator("#line-2")).to_contain_text("Saved.")
    expect(button).to_be_focused()
    expect(page.locator("#line-1 textarea")).to_have_value("A draft")
    assert page.inner_text("#translation") == "I'm tired.\nThat there is my hound."


def test_a_file_comes_back_or_says_why_not_and_can_be_cancelled(page):
    choose_file(page, "Brief ä.txt", "Ich bin müde.\n")
    with page.expect_download() as download:
        page.click("#file-result a")
    assert download.value.suggested_filename == "Brief ä.en.txt"
    assert download.value.path().read_text() == "I'm tired.\n"
    wrapped = {"name": "a.txt", "mimeType": "", "buffer": "Ich bin müde.".encode("cp1252")}
    page.set_input_files("#file", wrapped)
    expect(page.locator("#file-error")).to_contain_text("encoding under File options")
    page.select_option("#encoding", "cp1252")
    page.check("#wrapped")
    page.set_input_files("#file", wrapped)
    expect(page.locator("#file-result")).to_contain_text("Download a.en.txt")
    choose_file(page, "a.xlf", "<xliff")
    expect(page.locator("#file-error")).to_contain_text("a.xlf: ")
    choose_file(page, "a.txt", "".join(f"Ich habe {n} Hunde.\n" for n in range(20_000)))
    page.wait_for_selector("progress[value]:not([value='0'])")
    assert Axe().run(page).response["violations"] == []
    page.click("#file-progress button")
    expect(page.locator("#file-result")).to_have_text("Cancelled.")
