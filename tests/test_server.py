import asyncio
import json
import signal
import socket
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import toy
from libretranslatepy import LibreTranslateAPI
from serving import in_this_process, serving

import nc
from nc import limits
from nc.backends import turns
from nc.decoding.decoder import Decoder
from nc.decoding.inputs import Input
from nc.models.model import Model
from nc.server.directions import Direction, Directions
from nc.server.queue import Busy, Queue

DE_EN = {"source": "de", "target": "en"}


@pytest.fixture(scope="module")
def url():
    with serving("--allow-origin", "https://Friend.example:443/") as (_, address):
        yield address


def call(url, data=None, method=None, **headers):
    try:
        request = urllib.request.Request(url, data, headers, method=method)
        return urllib.request.urlopen(request, timeout=60)
    except urllib.error.HTTPError as error:
        return error


def post(url, body, route="translate", **headers):
    data = body if isinstance(body, bytes) else json.dumps(DE_EN | body).encode()
    with call(url + route, data, **{"Content-Type": "application/json"} | headers) as response:
        return response.status, json.load(response)


def form(url, route, **fields):
    with call(url + route, urllib.parse.urlencode(fields).encode()) as response:
        assert response.status == 200
        return json.load(response)


def get(url, route):
    with call(url + route) as response:
        return json.load(response)


def upload(url, name, content, **fields):
    fields = {f'"{key}"': value for key, value in (DE_EN | fields).items()}
    parts = (
        f"--x\r\nContent-Disposition: form-data; name={key}\r\n\r\n{value}\r\n"
        for key, value in (fields | {f'"file"; filename="{name}"': content}).items()
    )
    body = "".join([*parts, "--x--\r\n"]).encode()
    return post(url, body, "translate_file", **{"Content-Type": "multipart/form-data; boundary=x"})


def connected(url, sent=b""):
    connection = socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port), 30)
    connection.sendall(sent)
    return connection


def raw(fields):
    body = json.dumps(DE_EN | fields).encode()
    head = b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    return head % len(body) + body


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
        return connected(url, raw({"q": text, "api_key": "sesame"}))

    with serving("--api-key", "sesame") as (process, url):
        assert post(url, {"q": "Ja.", "api_key": "wrong"}) == (403, {"error": "Invalid API key"})
        assert "obtain an API key" in post(url, {"q": "Ja."}, "detect")[1]["error"]
        assert upload(url, "a.txt", "Ja.")[0] == 403
        stalled = [connected(url, part) for part in (b"", b"POST", raw({"q": "Ja."})[:-5])]
        sent("Mein Geheimnis.").close()
        with sent([f"Ich habe {n} Hunde." for n in range(200)]) as waiting:
            assert LibreTranslateAPI(url).languages()  # so the request before it has been read
            process.send_signal(signal.SIGTERM)
            answer = json.loads(waiting.makefile("rb").read().partition(b"\r\n\r\n")[2])
            assert len(answer["translatedText"]) == 200
        assert process.wait(8) == 0
        for connection in stalled:
            connection.close()
        assert process.stderr.read() == ""


def test_requests_share_a_batch_and_keep_their_faults_and_the_queue_has_an_end(monkeypatch):
    batches, go_on = [], threading.Event()

    def translate(lines):
        go_on.wait(10)
        batches.append(texts := [line.text for line in lines])
        if "bad" in texts:
            raise nc.Error("bad")
        return texts

    async def clients():
        queue = Queue()
        calls = [
            asyncio.create_task(queue.translated(translate, [Input(text)]))
            for text in ("a", "bad", "c", "d")
        ]
        await asyncio.sleep(0)
        go_on.set()
        return await asyncio.gather(*calls, return_exceptions=True)

    monkeypatch.setattr(limits, "QUEUED_CHARACTERS", 3 * limits.QUEUED_LINE_OVERHEAD + 5)
    a, bad, c, d = asyncio.run(clients())
    assert (a, type(bad), c, type(d)) == (["a"], nc.Error, ["c"], Busy)
    assert batches[0] == ["a", "bad", "c"]


def test_clients_that_ask_again_at_once_share_the_next_batch():
    sizes = []

    def translate(lines):
        sizes.append(len(lines))
        return lines

    async def client(queue, pauses):
        for _ in range(2):
            await queue.translated(translate, [Input("a")])
            for _ in range(pauses):
                await asyncio.sleep(0)

    async def together():
        queue = Queue()
        await asyncio.gather(*(client(queue, pauses) for pauses in (0, 2, 4)))

    asyncio.run(together())
    assert sizes == [3, 3]


def test_weblates_requests(url):
    assert {"de", "en"} <= {one["code"] for one in get(url, "languages")}
    check = {"api_key": "", "q": ["test"], "source": "en", "target": "de"}
    assert "test" in post(url, check)[1]["translatedText"][0].lower()
    assert form(url, "translate", api_key="", q="Danke.", **DE_EN)["translatedText"][:5] == "Thank"


def test_mastodons_requests(url):
    assert {one["code"]: one["targets"] for one in get(url, "languages")} == {
        "de": ["en"],
        "en": ["de"],
    }
    status = '<p>Ich bin müde. <span translate="no">@hund</span></p>'
    fields = {"q": [status, "Achtung"], "source": "auto", "format": "html", "api_key": None}
    _, answer = post(url, fields)
    assert answer["translatedText"][0] == status.replace("Ich bin müde", "I'm tired")
    assert [one["language"] for one in answer["detectedLanguage"]] == ["de", "de"]


def test_discourses_requests(url):
    [detected, _] = form(url, "detect", q="Where is my dog?", api_key="")
    fields = {"source": detected["language"], "target": "de", "format": "html", "api_key": ""}
    answer = form(url, "translate", q="<p>Where is my dog?</p>", **fields)
    assert answer["translatedText"] == "<p>Wo ist mein Hund?</p>"
    french = "Je voudrais savoir où se trouve la gare la plus proche, s'il vous plaît."
    assert LibreTranslateAPI(url).detect(french)[0]["language"] == "fr"


def test_dialects_requests(url):
    assert get(url, "spec")["info"]["title"] == "LibreTranslate"
    settings = get(url, "frontend/settings")
    assert (settings["charLimit"], settings["suggestions"]) == (limits.REQUEST_CHARACTERS, False)
    assert get(url, "health") == {"status": "ok"}
    assert post(url, {"q": "Ja", "s": "Aye"}, "suggest")[0] == 403


def test_auto_leaves_text_that_is_in_the_target_language(url):
    text = "This is what we have been waiting for."
    _, answer = post(url, {"q": text, "source": "AUTO", "format": ""})
    assert (answer["translatedText"], answer["detectedLanguage"]["language"]) == (text, "en")
    _, answer = post(url, {"q": [text, f"Ich bin müde.\n{text}"], "source": "auto"})
    assert answer["translatedText"] == [text, f"I'm tired.\n{text}"]


def test_a_form_with_unescaped_letters_is_utf_8(url):
    with call(url + "translate", "q=Ich bin müde.&source=de&target=en".encode()) as response:
        assert json.load(response)["translatedText"] == "I'm tired."


def test_only_named_origins_may_call(url):
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type",
    }
    for origin, status in (("https://friend.example", 200), ("https://other.example", 403)):
        assert post(url, {"q": "Ja."}, Origin=origin)[0] == status
        with call(url + "translate", method="OPTIONS", Origin=origin, **asking) as response:
            assert (response.headers["Access-Control-Allow-Origin"] == origin) == (status == 200)


@pytest.mark.parametrize(
    ("served", "asked", "expected"),
    [
        ("zh en", "zh-CN", "zh"),
        ("zh en", "zh-Hant", None),
        ("pt-PT en", "pt", "pt-PT"),
        ("pt-PT en", "pt-BR", None),
        ("sr-Latn sr-Cyrl", "sr-Latn", "sr-Latn"),
        ("sr-Latn sr-Cyrl", "sr-Cyrl", "sr"),
    ],
)
def test_scripts_and_regions_count(served, asked, expected):
    system = toy.random_system()
    source, target = served.split()
    system.config = system.config.model_copy(
        update={"source_language": source, "target_language": target}
    )
    directions = Directions([Direction(system, {}, {}, [])])
    assert len(directions.pairs) == 2
    if expected:
        assert directions.code(asked) == expected
    else:
        with pytest.raises(nc.Error, match="is not supported"):
            directions.code(asked)


def test_a_file_comes_back_to_its_sender_alone(url):
    _, answer = upload(
        url, "../Mu\u0308ller & Co #1.md", "# Ich bin müde.\n\nIch bin *müde*.\n", source="auto"
    )
    with call(address := answer["translatedFileUrl"]) as response:
        assert response.read() == b"# I'm tired.\n\nI'm *tired*.\n"
        assert response.headers["Content-Disposition"].endswith(
            "M%C3%BCller%20%26%20Co%20%231.en.md"
        )
    token = address.split("/")[-2]
    with call(address.replace(token, token[::-1])) as response:
        assert (response.status, len(token)) == (404, 32)


@pytest.mark.parametrize(
    ("name", "content", "status", "message"),
    [
        ("a.pdf", "x", 400, "not supported"),
        ("a.xlf", "<xliff", 400, "a.xlf: "),
        ("a.txt", "a\n" * (limits.UPLOAD_PASSAGES + 1), 400, "passages"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_file_gets_its_reason_and_no_path(url, name, content, status, message):
    found, answer = upload(url, name, content)
    assert (found, message in answer["error"], "/" in answer["error"]) == (status, True, False)


def test_uploads_have_a_limit_and_are_deleted(bundled, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(limits, "KEPT_SECONDS", 0.5)
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1000)
    with in_this_process(bundled) as url:
        assert upload(url, "a.txt", "a" * 1000)[0] == 413
        address = upload(url, "a.txt", "Ja.")[1]["translatedFileUrl"]
        assert not list(tmp_path.iterdir())
        time.sleep(0.7)
        with call(address) as response:
            assert response.status == 404


@pytest.mark.parametrize("name", ["s.tsv", "s.csv", "s.jsonl"])
def test_a_suggestion_is_on_disk_joins_the_memory_and_outlives_the_server(bundled, tmp_path, name):
    source, target = 'Sag "ja", bitte.', '"Aye", if "you" please'
    for text in ("first", target):
        with in_this_process(bundled, tmp_path / name, [(source, "stored")]) as url:
            assert post(url, {"q": source})[1]["translatedText"] in ("stored", "first")
            assert form(url, "suggest", q=source, s=text, **DE_EN) == {"success": True}
            assert bundled.translate([source], memory=tmp_path / name)[0].text == text
            assert post(url, {"q": source})[1]["translatedText"] == text
            back = post(url, {"q": text, "source": "en", "target": "de"})[1]
            assert back["translatedText"] != source
            assert post(url, {"q": "a\nb", "s": "c"}, "suggest")[0] == 400
    with in_this_process(bundled, tmp_path / name) as url:
        assert post(url, {"q": source})[1]["matches"][0]["target"] == target


def test_several_systems_share_a_server_and_a_memory(copied, tmp_path):
    config = (copied / "system.toml").read_text()
    for file in copied.glob("*.safetensors"):
        model = Model.load(file)
        languages = [
            one and one.replace("de", "fr")
            for one in (model.source_language, model.target_language)
        ]
        model.source_language, model.target_language = languages
        model.save(file)
    (copied / "system.toml").write_text(config.replace('"de"', '"fr"'))
    named = toy.write_lines(tmp_path / "a.tsv", ["en\tfr", "hound\tchien"])
    bare = toy.write_lines(tmp_path / "b.tsv", ["eins zwei\tthe first two"])
    with serving("--system", "bundled", "--system", copied, "--memory", named, bare) as (_, url):
        assert get(url, "languages")[1]["targets"] == ["de", "fr"]
        for source, target, text, expected in [
            ("fr", "en", "chien", "hound"),
            ("en", "fr", "hound", "chien"),
            ("de", "en", "eins zwei", "the first two"),
            ("fr", "en", "eins zwei", "one two"),
        ]:
            assert (
                form(url, "translate", q=text, source=source, target=target)["translatedText"]
                == expected
            )
        assert post(url, {"q": "a", "target": "fr"})[0] == 400


def test_an_internal_error_is_json_and_its_log_quotes_no_text(bundled, monkeypatch, caplog):
    with in_this_process(bundled) as url:
        monkeypatch.setattr(Decoder, "__call__", lambda _, lines: {}[lines[0].text])
        status, answer = post(url, {"q": "Geheimnis"})
    assert (status, "failed" in answer["error"]) == (500, True)
    assert "KeyError" in caplog.text
    assert "Geheimnis" not in caplog.text


def test_stalled_connections_are_closed_and_a_slow_answer_is_not(bundled, monkeypatch):
    monkeypatch.setattr(limits, "STALLED_SECONDS", 0.3)
    with in_this_process(bundled) as url:
        for part in (b"", b"POST /tra", raw({"q": "Ja."})[:-5]):
            with connected(url, part) as connection, suppress(ConnectionResetError):
                assert connection.recv(100) == b""
        translate = Decoder.__call__
        monkeypatch.setattr(Decoder, "__call__", lambda *given: time.sleep(1) or translate(*given))
        assert post(url, {"q": "Ja."})[0] == 200


def test_a_short_request_overtakes_a_long_one_which_ends_when_its_client_leaves(
    bundled, monkeypatch
):
    started, ended, translate = threading.Event(), threading.Event(), Decoder.__call__

    def endless(decoder, lines):
        try:
            while len(lines) > 1:
                translate(decoder, lines[:1])
                started.set()
        finally:
            if turns.takes_turns():
                ended.set()
        return translate(decoder, lines)

    monkeypatch.setattr(Decoder, "__call__", endless)
    with in_this_process(bundled) as url:
        with connected(url, raw({"q": ["Ich bin müde."] * 100})):
            assert started.wait(30)
            assert post(url, {"q": "Ich bin müde."})[1]["translatedText"] == "I'm tired."
            assert not ended.is_set()
        assert ended.wait(30)


def test_a_long_text_gets_what_decode_gives(url, bundled):
    text = " ".join(f"Ich habe {n} Hunde und eine Katze." for n in range(3, 90))
    assert post(url, {"q": text})[1]["translatedText"] == bundled.translate([text])[0].text


def test_two_lanes_run_at_once_and_take_turns_with_a_long_request():
    both, order = threading.Barrier(2, timeout=10), []

    def short(lines):
        both.wait()
        order.append((len(lines), turns.own_cores(4)))
        return lines

    def long(lines):
        for _ in range(3):
            with turns.own_turn():
                order.append("long")
                time.sleep(0.05)
        return lines

    async def client(queue):
        while order.count("long") < 2:
            await queue.translated(short, [Input("a")])

    async def together():
        queue = Queue(lanes=2)
        await asyncio.gather(*(queue.translated(short, [Input("a")]) for _ in range(10)))
        assert order == [(5, 2), (5, 2)]
        both.wait = lambda: time.sleep(0.01)
        clients = (client(queue) for _ in range(10))
        await asyncio.gather(queue.translated(long, [Input("a" * 1000)]), *clients)

    asyncio.run(asyncio.wait_for(together(), 20))
    first, second, _ = (i for i, one in enumerate(order) if one == "long")
    assert 1 <= second - first - 1 <= 2
