"""The ledger and the decision log, read straight from the store and laid out for people and programs."""
