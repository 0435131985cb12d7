"""`sidecar exec`: one command under a cap of its own, with an exit status that says whether its work is whole."""
