"""The HTTP/1.1 client for turns. It times each response as it is read, at a sixth of aiohttp's CPU time."""
