"""The command that a harness runs for each hook. It hands the payload to the gateway, and prints the answer.

It starts twice for every tool call, so it imports only what the interpreter has built in. `sidecar install` copies it
to the hook folder. It and its modules also run on Python 3.9, which may be the only one left after an upgrade.

The gateway answers in lines, each a word and its text:
`wait MS` moves the deadline, `hold MS` does so for a wait that outlasts the gateway, `tell TEXT` is for the person,
`refusal TEXT` is too if the harness hides why a prompt was refused,
`away CAUSE` and `kept CAUSE` say that the daemon has not answered, and `answer JSON` is for the harness.
"""

import _socket
import posix
import sys
import time

GRACE_S = 0.25
"""The gateway's own answer to a missed deadline names the cause better, so it gets this long to arrive."""
AGAIN_S = 0.5
LONG_BYTES = 1 << 20
"""A longer payload is reduced to its note here, and not by the gateway, which serves every session."""


class Hook:
    def __init__(self, folder: str, harness: int, arguments: "list[str]") -> None:
        self.harness = harness
        self.folder, self.payload, self.at = folder, sys.stdin.buffer.read(), time.time_ns()
        if arguments:  # in hexadecimal, since importing json would double the hook's time
            words = '","'.join(word.encode(errors="replace").hex() for word in arguments)
            self.payload = self.payload.replace(b"{", f'{{"hook_arguments":["{words}"],'.encode(), 1)
        self.gateway, _, self.name = folder.rpartition("/")
        self.held = self.kept = self.told = False
        self.body = self.payload
        if len(self.payload) > LONG_BYTES:
            from offline import reduce

            self.body = reduce(folder, self.payload, self.at)
        self.deadline_ms = 1000
        try:
            with open(f"{folder}/settings.json", "rb") as file:  # noqa: PTH123
                self.deadline_ms = int(file.read().partition(b'"deadline_ms":')[2].partition(b",")[0])
        except (OSError, ValueError):
            pass

    def ask(self) -> "bytes | str":
        """Returns the answer to print, or why there is none."""
        channel = _socket.socket(_socket.AF_UNIX)
        try:
            channel.settimeout(self.deadline_ms / 1000 + GRACE_S)
            channel.connect(f"{self.gateway}/socket")
            channel.sendall(self._head() + self.body)
            return self._listen(channel)
        except TimeoutError:
            return f"the gateway did not answer within {self.deadline_ms} ms"
        except (FileNotFoundError, ConnectionRefusedError):
            return "`sidecar run` is not running"
        except OSError as error:
            return f"the gateway did not take the hook ({error.strerror})"
        finally:
            channel.close()

    def _head(self) -> bytes:
        query = f"hook={posix.getpid()}&pid={self.harness}&job={posix.environ.get(b'SIDECAR_JOB', b'').hex()}"
        query += f"&check={posix.environ.get(b'SIDECAR_JOB_CHECK', b'').hex()}"
        query += f"&began={self.at // 10**6}{'' if self.body is self.payload else '&reduced=1'}"
        return f"POST /{self.name}?{query} HTTP/1.0\r\nContent-Length: {len(self.body)}\r\n\r\n".encode()

    def _listen(self, channel: _socket.socket) -> "bytes | str":
        rest = b""
        while chunk := channel.recv(65536):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                word, _, text = line.partition(b" ")
                if word == b"answer":
                    return text
                if word in (b"away", b"kept"):
                    self.kept = word == b"kept"
                    return text.decode()
                if word in (b"wait", b"hold"):
                    self.held |= word == b"hold"
                    channel.settimeout(int(text) / 1000 + GRACE_S)
                elif word == b"tell":
                    from offline import tell

                    self.told |= tell(text.decode())
                elif word == b"refusal":
                    from offline import tell_refusal

                    tell_refusal(text.decode())
        return "the gateway did not take the hook"


def is_awaited() -> bool:
    """Whether the harness still reads the answer, which may begin with a space.

    If it does, the parent that was looked up before was the harness. An orphan's parent is init or the user's service
    manager, which the gateway must never take for a harness to stop.
    """
    try:
        posix.write(1, b" ")
    except ConnectionError:
        return False
    return True


def main() -> None:
    hook = Hook(sys.argv[1], posix.getppid(), sys.argv[2:])
    if b"SIDECAR_JOB_REPORT" in posix.environ:
        from offline import enter_job

        if not enter_job(hook.folder):
            return
    if not is_awaited():
        return
    answer = hook.ask()
    while hook.held and isinstance(answer, str) and posix.getppid() == hook.harness:
        time.sleep(AGAIN_S)
        answer = hook.ask()
    if isinstance(answer, str):
        from offline import answer_offline

        answer = answer_offline(hook.folder, hook.payload, answer, hook.at, hook.harness, kept=hook.kept)
    elif hook.told:
        from offline import without_message

        answer = without_message(answer)
    sys.stdout.buffer.write(answer)
    sys.stdout.flush()
    posix._exit(0)  # a tenth of a hook's time would go to shutting the interpreter down
