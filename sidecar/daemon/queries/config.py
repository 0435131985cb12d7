"""The query `config`: the settings in force for a session. A host may ask only about its own."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from sidecar.daemon.queries.control import is_operator, may_see
from sidecar.daemon.runtime import Runtime
from sidecar.errors import SidecarError
from sidecar.harnesses import TRAITS
from sidecar.protocol import wire
from sidecar.settings.overrides import HarnessName
from sidecar.settings.view import View, view_of


class ConfigArgs(Struct):
    host: Annotated[str, Meta(max_length=64)] = ""
    harness: HarnessName = "dsh"
    project: wire.Directory = ""


async def config(runtime: Runtime, host: str, args: ConfigArgs) -> View:
    about = args.host or host
    if not may_see(runtime, host, about):
        raise SidecarError("another host's settings take the daemon's own login")
    view = view_of(runtime.settings, about, TRAITS[args.harness], args.project, operator=is_operator(runtime, host))
    return replace(view, file_refused=bool(runtime.engine.settings_error))
