"""Reads the stored turns and decisions, and lays them out for people and programs."""
