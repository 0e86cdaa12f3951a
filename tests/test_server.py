import asyncio
import json
import shutil
import signal
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import toy
from libretranslatepy import LibreTranslateAPI

import nc
from nc import limits
from nc.decoding.inputs import Input
from nc.server.batcher import Batcher, Busy

DE_EN = {"source": "de", "target": "en"}


@contextmanager
def serving(*flags):
    with subprocess.Popen(
        toy.command("serve", "--port", 0, *flags), stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, process.stderr.readline().split()[-1]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    with serving() as (_, address):
        yield address


def post(url, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(DE_EN | body).encode()
    request = urllib.request.Request(
        f"{url}translate", data, {"Content-Type": "application/json"} | headers
    )
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def test_libretranslates_own_client_works_and_many_get_what_decode_gives(url, bundled):
    client = LibreTranslateAPI(url)
    assert client.languages()[0] == {"code": "de", "name": "German", "targets": ["en"]}
    lines = [
        row.split("\t")[0]
        for row in (toy.ROOT / "tests/fixtures/everyday.tsv").read_text("utf-8").splitlines()
    ]
    with ThreadPoolExecutor(32) as pool:
        found = list(pool.map(lambda line: client.translate(line, "de", "en"), lines))
    assert found == [one.text for one in bundled.translate(lines)]


def test_lists_html_alternatives_and_a_glossary(url):
    texts = ["Ich bin müde.\r\n\n  Wo ist der Hund?", ""]
    _, answer = post(
        url, {"q": texts, "source": "auto", "alternatives": 2, "glossary": {"Hund": "hound"}}
    )
    assert answer["translatedText"][0].startswith("I'm tired.\r\n\n  Where")
    assert answer["translatedText"][0].endswith("the hound?")
    assert [len(one) for one in answer["alternatives"]] == [2, 0]
    assert answer["detectedLanguage"][0]["language"] == "de"
    assert 0.5 < answer["confidence"][0] < answer["confidence"][1] == 1
    script = "<script>// Hund\nf()</script>"
    _, answer = post(url, {"q": f"<p>Ich bin\n<b>müde</b>.</p>{script}", "format": "html"})
    assert answer["translatedText"] == f"<p>I'm\n<b>tired</b>.</p>{script}"


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 400, "q: Field required"),
        ({"q": "a", "target": "fr"}, 400, "from de to en"),
        ({"q": "a", "alternatives": 99}, 400, "alternatives"),
        ({"q": "a", "glossary": {"a": ""}}, 400, "text on both sides"),
        (b"[", 400, "not a JSON object"),
        ({"q": "a" * (limits.REQUEST_CHARACTERS + 1)}, 413, "characters"),
        ({"q": [""] * (limits.REQUEST_LINES + 1)}, 413, "lines"),
        ({"q": "a", "x": "a" * limits.REQUEST_BYTES}, 413, "bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_reason(url, body, status, message):
    found, answer = post(url, body)
    assert found == status
    assert message in answer["error"]


def test_without_a_key_it_serves_only_this_machine(cli, url):
    assert "needs --api-key" in cli.refuses("serve", "--host", "0.0.0.0")
    assert post(url, {"q": "Ja."}, Host="elsewhere.example")[0] == 403


def test_a_key_a_client_that_hangs_up_and_a_stop_under_way():
    def sent(text):
        body = json.dumps(DE_EN | {"q": text, "api_key": "sesame"}).encode()
        connection = socket.create_connection(
            ("127.0.0.1", int(url.rstrip("/").rpartition(":")[2]))
        )
        connection.sendall(
            b"POST /translate HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b"
            % (len(body), body)
        )
        return connection

    with serving("--api-key", "sesame") as (process, url):
        assert post(url, {"q": "Ja.", "api_key": "wrong"})[0] == 403
        sent("Mein Geheimnis.").close()
        with sent([f"Ich habe {n} Hunde." for n in range(200)]) as waiting:
            assert LibreTranslateAPI(url).languages()  # so the request before it has been read
            process.send_signal(signal.SIGTERM)
            answer = json.loads(waiting.makefile("rb").read().partition(b"\r\n\r\n")[2])
            assert len(answer["translatedText"]) == 200
        assert process.wait(30) == 0
        assert process.stderr.read() == ""


def test_requests_share_a_batch_and_keep_their_faults_and_the_queue_has_an_end(monkeypatch):
    batches, go_on = [], threading.Event()

    def translate(options, lines):
        go_on.wait(10)
        batches.append(texts := [line.text for line in lines])
        if "bad" in texts:
            raise nc.Error("bad")
        return texts

    async def clients():
        batcher = Batcher(translate)
        calls = [asyncio.create_task(batcher(0, [Input(text)])) for text in ("a", "bad", "c", "d")]
        await asyncio.sleep(0)
        go_on.set()
        return await asyncio.gather(*calls, return_exceptions=True)

    monkeypatch.setattr(limits, "QUEUED_CHARACTERS", 3 * limits.QUEUED_LINE_OVERHEAD + 5)
    a, bad, c, d = asyncio.run(clients())
    assert (a, type(bad), c, type(d)) == (["a"], nc.Error, ["c"], Busy)
    assert batches[0] == ["a", "bad", "c"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_explains_fits_and_keeps_text_as_text(url, width):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, fetched = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(url)
        page.fill(
            "#source",
            "Die Quittung belegt den Vorsteuerabzug. <img src='x' onerror='document.title=1'>",
        )
        expect(page.locator("#translation")).to_contain_text("<img src=", timeout=30_000)
        expect(page.locator("#confidence")).to_contain_text("doubtful")
        expect(page.locator("table")).to_contain_text("channel model")
        assert page.locator("mark").count()
        assert page.locator("#key").is_hidden()
        assert (page.title(), page.locator("img").count()) == ("noisy-channel", 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(one.startswith(url) for one in fetched)


def test_clients_that_ask_again_at_once_share_the_next_batch():
    sizes = []

    def translate(options, lines):
        sizes.append(len(lines))
        return lines

    async def client(batcher, turns):
        for _ in range(2):
            await batcher(None, [Input("a")])
            for _ in range(turns):
                await asyncio.sleep(0)

    async def together():
        batcher = Batcher(translate)
        await asyncio.gather(*(client(batcher, turns) for turns in (0, 2, 4)))

    asyncio.run(together())
    assert sizes == [3, 3]
