"""The asyncio loop: read, step, publish, commit."""
