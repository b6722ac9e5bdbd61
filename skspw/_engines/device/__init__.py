"""The GPU engine, which manages device memory, transfers and synchronisation."""
