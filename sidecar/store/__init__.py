"""The SQLite store: policy state, the ledger, decisions and advice. docs/store.md describes the format."""
