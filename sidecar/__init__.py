"""The daemon around the policies: bus, engine, store, settings, commands and dsh integration."""
