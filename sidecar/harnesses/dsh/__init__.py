"""DeepSeek Harness (dsh)."""
