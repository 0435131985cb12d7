"""Decides which requests the page's server answers, and sets the headers that confine the page.

The secret is the first part of every path. A cookie would not do: browsers send one to every port of 127.0.0.1, and
so to any server that an agent starts there.
"""

import base64
import hashlib
import secrets
import time

from aiohttp import web
from aiohttp.typedefs import Handler

LOOPBACK = "127.0.0.1"
TICKET_S = 120
POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
HEADERS = {
    "Content-Security-Policy": (
        f"{POLICY}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",
    "X-Content-Type-Options": "nosniff",
}

FOLLOW_BOOKMARK = (
    "const home = localStorage.getItem('home'); "
    "if (home && home !== location.pathname) location.replace(home + location.hash)"
)
"""Leads a bookmark with an earlier run's secret to the page that this browser has opened since, which noted itself."""
REFUSAL = f"""<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width"><title>dsh-sidecar</title><script>{FOLLOW_BOOKMARK}</script>
<p>This address lacks the secret. Open the one that <code>sidecar ui</code> printed. Your bookmarks then work again.
<p lang="zh">此地址缺少密钥。请打开 <code>sidecar ui</code> 输出的地址，之后书签即可继续使用。</html>"""
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(FOLLOW_BOOKMARK.encode()).digest()).decode()


class Access:
    """One run's secret. It is kept in memory alone."""

    def __init__(self, port: int) -> None:
        self.secret = secrets.token_urlsafe(32)
        suffix = "" if port == 80 else f":{port}"
        self._hosts = (f"{LOOPBACK}{suffix}", f"localhost{suffix}")
        self.address = f"http://{self._hosts[0]}/{self.secret}/"
        self._ticket, self._ticket_ends = "", 0.0

    def single_use_address(self) -> str:
        """Returns an address that leads to the page once. It is for a browser's command line, which `ps` shows."""
        self._ticket, self._ticket_ends = secrets.token_urlsafe(32), time.monotonic() + TICKET_S
        return f"http://{self._hosts[0]}/{self._ticket}/"

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        only_reads = request.method in ("GET", "HEAD")
        if host not in self._hosts or not (origin == f"http://{host}" or (only_reads and origin is None)):
            return web.Response(status=403, text="Refused: this request did not come from the page.")
        given = request.raw_path.removeprefix("/").partition("/")[0].encode(errors="replace")
        if secrets.compare_digest(given, self.secret.encode()):
            return await handler(request)
        if only_reads and time.monotonic() < self._ticket_ends and secrets.compare_digest(given, self._ticket.encode()):
            self._ticket_ends = 0
            raise web.HTTPSeeOther(self.address)
        policy = {"Content-Security-Policy": f"{POLICY}; script-src 'sha256-{_SCRIPT_HASH}'"}
        return web.Response(status=403, text=REFUSAL, content_type="text/html", headers=policy)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
