"""opencode: a plugin on the JavaScript client, and the reader of its database."""
