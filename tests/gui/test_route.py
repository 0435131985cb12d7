import json
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from tests.support.waiting import until


def test_the_route_needs_dshs_login_and_passes_only_the_guis_queries(guard, login_url):
    client = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    def post(body, kind="application/json"):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        try:
            with client.open(
                Request(f"{login_url.partition('?')[0]}api/sidecar", data, {"content-type": kind})
            ) as response:
                return json.load(response)
        except HTTPError as error:
            with error:
                return error.code

    accept = {"query": "advise", "args": {"kind": "tool", "decision": "accept"}}
    assert [post({"query": "ledger"}), post(accept)] == [401, 401]

    client.open(login_url).close()
    assert until(lambda: post({"query": "ledger"}).get("result"), "the bridge")["days"] == []
    assert [
        post({"query": query}) for query in ("pause", "resume", "forget", "ping", "stop", "allow", "turn_cost")
    ] == [400] * 7
    assert [post(body) for body in ("{", "null", {"query": "ledger", "args": []})] == [400] * 3
    assert "nobody" in post({"query": "go_on", "args": {"session": "nobody"}})["error"]
    assert post(accept, "text/plain") == 415
    assert post(accept | {"padding": "x" * 20_000}) == 413
    assert "turn" in post({"query": "card", "args": {"session": "s", "turn": "one"}})["error"]
    assert guard.sql("SELECT * FROM advice") == []
    assert not guard.ask("ping")["status"].get("paused")

    accept["args"]["note"] = "half an emoji: \ud83d"
    assert post(accept)["result"]["note"] == "half an emoji: \ufffd"


def test_install_puts_the_web_patch_beside_the_bridge_and_does_not_apply_it(sidecar):
    patch = sidecar.dsh_home / "sidecar/web.patch.yml"
    assert f"--patch {patch}" in sidecar.cli("install").stdout
    assert "workspace-controller" in patch.read_text()
    assert "workspace-controller" not in (sidecar.dsh_home / "cordis.patch.yml").read_text()
