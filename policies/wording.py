"""Words the ways to go on after a limit, so that they are true in a terminal, a job or a team's host."""

from collections.abc import Mapping

from policies.events import Context


def how_to_raise(ctx: Context, limits: Mapping[str, object]) -> str:
    """Says how to raise limits, after "To go on,". `limits` suggests a value for each key, as `budget.max_files`."""
    where = " on the daemon's machine" if ctx.origin.remote else ""
    flags, ways = [], []
    for key, to in limits.items():
        overridden = key in ctx.origin.overridden
        if ctx.job and (overridden or not key.startswith("spend.")):  # a cap in the settings is for more than this job
            flags.append(f"--set {key}={to}")
        elif overridden:
            ways.append(f"raise {key} in its [[override]] in sidecar.toml{where}")
        else:
            ways.append(f"raise the limit with `sidecar config set {key} {to}`{where}")
    if flags:
        ways.append(f"run it again with `sidecar exec {' '.join(flags)}`")
    return " and ".join(ways)


def after_a_stop(ctx: Context) -> str:
    """Returns the last sentence of a guard's stop."""
    return "Run the job again to go on." if ctx.job else "Send a new message to go on."


def how_to_restart(ctx: Context) -> str:
    """Says how to start work again once a turn has ended, after "To go on,"."""
    return "run the job again" if ctx.job else "send the session a new message"


def command_for(ctx: Context, verb: str, flags: str = "") -> str:
    """Returns a command that acts on the session, as `sidecar stop ID`. An id is quoted if a shell needs that."""
    session = ctx.root or ctx.session
    if not session.replace("-", "").replace("_", "").isalnum():
        session = "'" + session.replace("'", "'\\''") + "'"
    return f"`sidecar {verb} {session}{flags and ' '}{flags}`"
