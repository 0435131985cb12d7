"""Sends alerts through Apprise. A receiver's URL is a secret: it is never printed, logged or stored."""

import asyncio
import re
import threading
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import Any

from policies import watch
from sidecar.bus.login import read_secret
from sidecar.errors import SidecarError
from sidecar.paths import Paths

SEND_S = 30
MAX_RECEIVERS = 32

_MARKDOWN = re.compile(r"[\\`*_\[\]()#!|~]")
_MENTION = re.compile(r"@(?=\w)")


@dataclass(frozen=True)
class Receiver:
    url: str = field(repr=False)
    name: str
    """Its place in the settings and its scheme, as `URL 2 (slack)`."""
    target: int | None = None
    """Which of the URL's targets it is. None stands for the whole URL."""

    @property
    def mark(self) -> str:
        """Returns a digest that stands for the receiver in the store."""
        return sha256((self.url if self.target is None else f"{self.url} {self.target}").encode()).hexdigest()[:16]

    async def send(self, title: str, body: str) -> str:
        """Sends one alert, and returns why it failed, or "". Its thread holds up neither the loop nor the exit."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[str] = loop.create_future()

        def work() -> None:
            cause = self._send(title, body)
            if not loop.is_closed():
                loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(cause))

        threading.Thread(target=work, daemon=True).start()
        try:
            return await asyncio.wait_for(done, SEND_S)
        except TimeoutError:
            return f"it did not answer within {SEND_S} seconds"

    def _send(self, title: str, body: str) -> str:
        import apprise  # 0.3 s and 20 MiB, which a daemon that never has to alert is spared

        try:
            service = (
                apprise.Apprise.instantiate(self.url) if self.target is None else _targets_of(self.url)[self.target]
            )
            if service is None:
                return "Apprise does not accept its URL"
            form: Any = service.notify_format
            title = title.replace("_", " ") if form == "markdown" else title
            sender = apprise.Apprise()
            sender.add(service)
            taken = sender.notify(_as_text(body, form), title, apprise.NotifyType.WARNING, body_format=form)
        except Exception as error:  # its message may quote the URL
            return f"Apprise failed with {type(error).__name__}"
        return "" if taken else "it could not be reached, or refused the message"


def by_target(receivers: list[Receiver]) -> list[Receiver]:
    """Returns a receiver for each target of each URL. Apprise gives one result for a URL, however many targets failed.

    It loads Apprise, which is slow the first time.
    """
    split = []
    for receiver in receivers:
        targets = range(len(_targets_of(receiver.url)))
        split += [Receiver(receiver.url, f"{receiver.name}, target {n + 1}", n) for n in targets] or [receiver]
    return split


def _targets_of(url: str) -> list[Any]:
    """Returns a copy of the URL's Apprise service for each of its targets, or nothing if it has no two.

    Services name their list of targets freely, so it is known by the service's length, which counts them.
    """
    import apprise

    with suppress(Exception):  # sending reports what is wrong with the URL
        service: Any = apprise.Apprise.instantiate(url)
        for name, targets in vars(service).items():
            if isinstance(targets, list) and len(targets) > 1:
                copies = [copy(service) for _ in targets]
                as_written = sorted(targets, key=lambda target: url.rfind(str(target)))
                for each, target in zip(copies, as_written, strict=True):
                    setattr(each, name, [target])
                if sum(map(len, copies)) == len(service):
                    return copies
    return []


def _as_text(body: str, form: str) -> str:
    """Escapes the body for a service's own format, so that a path in it is never markup, a link or a mention."""
    body = _MENTION.sub("@\u200b", body)
    if form == "html":
        return escape(body).replace("\n", "<br>")
    if form == "markdown":
        return _MARKDOWN.sub(r"\\\g<0>", escape(body, quote=False)).replace("\n", "  \n")
    return body


def receivers_for(notify: watch.Settings, paths: Paths) -> list[Receiver]:
    """Returns the receivers of `urls`, then of `urls_file`. A relative file is looked for beside the settings."""
    if not notify.sends:
        return []
    urls = [url.strip() for url in notify.urls]
    if notify.urls_file:
        lines = read_secret(paths.settings.parent / Path(notify.urls_file).expanduser()).splitlines()
        urls += [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]
    if len(urls) > MAX_RECEIVERS:
        raise SidecarError(f"[notify] has {len(urls)} URLs; {MAX_RECEIVERS} is the limit")
    receivers = []
    for number, url in enumerate(dict.fromkeys(urls), 1):
        if not (scheme := re.match(r"([A-Za-z][A-Za-z0-9]{0,31})://", url)):
            raise SidecarError(f"[notify]: URL {number} does not begin with a scheme, such as ntfy:// or json://")
        receivers.append(Receiver(url, f"URL {number} ({scheme[1]})"))
    return receivers
