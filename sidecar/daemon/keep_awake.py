"""Keeps the machine from sleeping, through the system's own program for that."""

import asyncio
import shutil
from contextlib import suppress
from subprocess import DEVNULL, PIPE

PROGRAMS = {
    "caffeinate": ("-i", "-s"),
    "systemd-inhibit": ("--what=sleep", "--mode=block", "--who=dsh-sidecar", "--why=Agents are working"),
}
"""Each holds for as long as the command after these arguments runs."""
REFUSAL_S = 0.5
"""A program that is still running after this long has taken hold."""
END_S = 2.0


class KeepAwake:
    """Runs one of `PROGRAMS` around `cat`, which reads a pipe from the daemon and so ends with it, even on a kill."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def hold(self) -> str:
        """Takes hold unless it has. Returns why it cannot, or an empty text."""
        if self._process and self._process.returncode is None:
            return ""
        await self.release()
        if not (name := next(filter(shutil.which, PROGRAMS), None)):
            return f"neither {' nor '.join(PROGRAMS)} is on the daemon's PATH"
        try:
            process = self._process = await asyncio.create_subprocess_exec(
                name, *PROGRAMS[name], "cat", stdin=PIPE, stdout=DEVNULL, stderr=PIPE
            )
        except OSError as error:
            return f"{name} could not be started: {error.strerror}"
        assert process.stderr
        with suppress(TimeoutError):
            async with asyncio.timeout(REFUSAL_S):
                await process.wait()
                said = (await process.stderr.read(300)).decode(errors="replace").strip().partition("\n")[0]
                return f"{name} failed: {said.rstrip('.') or f'status {process.returncode}'}"
        return ""

    async def release(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            try:
                await asyncio.wait_for(process.wait(), END_S)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
