"""Bare gRPC in a round's shape: a server sends a message down each client's stream, and awaits all."""

import itertools
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import grpc
from peer_input import answer, orders

CHUNK_BYTES = 1 << 20


def echo(address, chunks):
    """Like a worker, it takes in a whole message before it answers."""
    outbox = SimpleQueue()
    with grpc.insecure_channel(address) as channel:
        incoming = channel.stream_stream("/bare/echo")(iter(outbox.get, None), wait_for_ready=True)
        for message in zip(*[incoming] * chunks, strict=True):
            for chunk in message:
                outbox.put(chunk)


def serve(told):
    address, chunks = f"unix:{told['store']}", max(1, told["bytes"] // CHUNK_BYTES)
    chunk, seconds = bytes(told["bytes"] // chunks), []
    echoed = threading.Barrier(told["clients"], lambda: seconds.append(time.perf_counter()))

    def converse(incoming, context):
        for _ in range(told["rounds"]):
            yield from [chunk] * chunks
            for _ in range(chunks):
                next(incoming)
            echoed.wait()

    handler = grpc.method_handlers_generic_handler(
        "bare", {"echo": grpc.stream_stream_rpc_method_handler(converse)}
    )
    server = grpc.server(ThreadPoolExecutor(told["clients"]), [handler])
    server.add_insecure_port(address)
    server.start()
    for client in [
        subprocess.Popen([sys.executable, __file__, address, str(chunks)]) for _ in range(told["clients"])
    ]:
        client.wait()
    server.stop(None)
    return statistics.median(later - earlier for earlier, later in itertools.pairwise(seconds))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        echo(sys.argv[1], int(sys.argv[2]))
    else:
        answer(seconds=serve(orders()))
