"""Reads the folders that agents work in: projects and their git repositories."""
