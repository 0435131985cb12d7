"""The page is its owner's alone."""

import json
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.sidecar import Sidecar
from tests.support.waiting import until
from tests.ui.page import serving


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    return Sidecar(tmp_path_factory.mktemp("ui"))


@pytest.fixture(scope="module")
def address(sidecar):
    with serving(sidecar) as printed:
        yield urlsplit(printed)


def fetch(address, path, body=None, **headers):
    """Sends a GET, or with a body the POST that the page would send. A header of None is left out."""
    headers = {"Origin": body and f"http://{address.netloc}"} | headers
    connection = HTTPConnection(address.netloc, timeout=60)
    connection.request("POST" if body else "GET", path, body, {name: text for name, text in headers.items() if text})
    response = connection.getresponse()
    return response.status, response.headers, response.read().decode()


def test_every_request_without_the_secret_is_refused(address):
    secret = address.path.strip("/")
    for start in ("/", "//", f"/{secret[:-1]}/", f"/{secret}x/", f"/%ff/{secret}/", f"/?{secret}/"):
        for name, body in (("", None), ("page.js", None), ("icon.svg", None), ("api/now", "{}")):
            status, _, text = fetch(address, start + name, body)
            assert status == 403 and secret not in text, start + name
            assert fetch(address, address.path + name, body)[0] == 200


def test_another_host_or_origin_is_refused_even_with_the_secret(address):
    call, other = f"{address.path}api/now", f"example.test:{address.port}"

    assert fetch(address, address.path, Host=other)[0] == 403
    assert fetch(address, call, "{}", Host=other, Origin=f"http://{other}")[0] == 403
    for origin in (None, "null", "http://127.0.0.1:1", f"http://{other}"):
        assert fetch(address, call, "{}", Origin=origin)[0] == 403
    assert fetch(address, address.path, Origin=f"http://{other}")[0] == 403


def test_a_get_makes_no_call_and_reads_no_other_file(address):
    assert fetch(address, f"{address.path}api/night_end")[0] == 405
    assert fetch(address, f"{address.path}../ui/access.py")[0] == 404


def test_it_listens_on_loopback_alone_under_a_strict_policy_with_no_cookie(address):
    listening = [each.laddr for each in psutil.net_connections() if each.status == "LISTEN"]
    headers = fetch(address, address.path)[1]

    assert [ip for ip, port in listening if port == address.port] == ["127.0.0.1"]
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert (headers["Set-Cookie"], headers["Cache-Control"]) == (None, "no-store")


@pytest.mark.parametrize(
    ("name", "body", "status", "error"),
    [
        ("summary", "{", 400, "truncated"),
        ("summary", '{"since": "soon"}', 409, "'soon' is not a time"),
        ("summary", '{"since": "today", "until": "2020-01-01"}', 409, "is not before"),
        ("prompt", '{"host": "h", "session": "s", "prompt": 1}', 409, "no such prompt"),
        ("changes", '{"store": "..", "id": ""}', 409, "deleted"),
        ("restore", '{"preview": "never shown"}', 409, "nothing was changed"),
        ("allow", '{"session": "s"}', 409, "needs a running daemon"),
    ],
)
def test_a_bad_call_gets_its_cause(address, name, body, status, error):
    answer = fetch(address, f"{address.path}api/{name}", body)

    assert answer[0] == status and error in json.loads(answer[2])["error"]


def test_the_browser_is_given_an_address_that_works_once_and_the_secret_is_in_no_file(sidecar, tmp_path):
    browser, noted = tmp_path / "browser", tmp_path / "address"
    browser.write_text(f'#!/bin/sh\necho "$1" > {noted}.part; mv {noted}.part {noted}')
    browser.chmod(0o700)

    with serving(sidecar, "--port", "0", env={"BROWSER": str(browser)}) as printed:
        until(noted.exists, "the browser")
        given, secret = urlsplit(noted.read_text().strip()), urlsplit(printed).path.strip("/")
        first, second = fetch(given, given.path), fetch(given, given.path)

    assert (first[0], first[1]["Location"], second[0]) == (303, printed, 403)
    files = [noted, *filter(lambda path: path.is_file(), sidecar.home.parent.rglob("*"))]
    assert not [file for file in files if secret.encode() in file.read_bytes()]


def test_a_port_in_use_is_named(sidecar):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = sidecar.cli("ui", "--no-open", "--port", taken.getsockname()[1], check=False)

    assert (done.returncode, done.stdout) == (1, "") and "Choose another with --port" in done.stderr
