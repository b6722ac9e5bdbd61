"""The engine for GPUs: what it keeps there, what it sends, and when it waits."""
