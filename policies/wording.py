"""Sentences that several policies need, and that have to be true wherever the session runs."""

from policies.events import Context


def how_to_raise(ctx: Context, key: str, to: object) -> str:
    """Follows "To go on,". `key` is dotted, as `budget.max_files`, and `to` is a higher value to suggest."""
    where = " on the daemon's machine" if ctx.origin.remote else ""
    overridden = key in ctx.origin.overridden
    if ctx.job and (overridden or not key.startswith("spend.")):  # a cap in the settings is for more than this job
        return f"run it again with `sidecar exec --set {key}={to}`"
    if overridden:
        return f"raise {key} in its [[override]] in sidecar.toml{where}"
    return f"raise the limit with `sidecar config set {key} {to}`{where}"


def how_to_restart(ctx: Context) -> str:
    """Follows "To go on,", once a turn has ended."""
    return "run the job again" if ctx.job else "send the session a new message"


def command_for(ctx: Context, verb: str, flags: str = "") -> str:
    """A command that acts on the session, as `sidecar stop ID`. An id that a shell would act on is quoted."""
    session = ctx.root or ctx.session
    if not session.replace("-", "").replace("_", "").isalnum():
        session = "'" + session.replace("'", "'\\''") + "'"
    return f"`sidecar {verb} {session}{flags and ' '}{flags}`"
