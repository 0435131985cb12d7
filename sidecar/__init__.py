"""The dsh-sidecar program: the daemon that runs the policies, its commands, and the bridges to the harnesses."""
