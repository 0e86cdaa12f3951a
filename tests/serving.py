"""Servers for tests to talk to."""

import subprocess
import threading
from contextlib import contextmanager

import toy

from nc.server import connections
from nc.server.access import Access
from nc.server.app import application
from nc.server.directions import Direction, Directions
from nc.server.suggestions import Suggestions


@contextmanager
def serving(*flags):
    with subprocess.Popen(
        toy.command("serve", "--port", 0, *flags), stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, next(line for line in process.stderr if "serving at" in line).split()[-1]
        finally:
            process.kill()


@contextmanager
def in_this_process(system, suggestions=None, units=(), api_key=None, port=0):
    directions = Directions([Direction(system, {}, {}, list(units))])
    kept = suggestions and Suggestions(suggestions, directions)
    server = connections.server_of(application(directions, Access(api_key), kept))
    listener = connections.listener("127.0.0.1", port)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join(30)
