"""Events, commands, the policy interface and the built-in policies. Pure: no I/O, clock, asyncio or logging."""
