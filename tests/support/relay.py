"""A TCP proxy between two loopback ports: `python -m tests.support.relay FROM TO`."""

import asyncio
import sys
from contextlib import closing, suppress


async def copy_stream(reader, writer):
    with closing(writer), suppress(OSError):
        while content := await reader.read(2**16):
            writer.write(content)
            await writer.drain()


async def handle_connection(client_reader, client_writer):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))
    await asyncio.gather(copy_stream(client_reader, writer), copy_stream(reader, client_writer))


async def main():
    await (
        await asyncio.start_server(handle_connection, "127.0.0.1", int(sys.argv[1]))
    ).serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
