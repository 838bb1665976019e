"""Imitate a round in bare gRPC: a server sends a message down each client's stream, and awaits all."""

import itertools
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import grpc
from peer_input import answer, read_request

CHUNK_BYTES = 1 << 20


def echo(address, chunks):
    """Like a worker, it takes in a whole message before it answers."""
    outbox = SimpleQueue()
    with grpc.insecure_channel(address) as channel:
        incoming = channel.stream_stream("/bare/echo")(iter(outbox.get, None), wait_for_ready=True)
        for message in zip(*[incoming] * chunks, strict=True):
            for chunk in message:
                outbox.put(chunk)


def serve(request):
    address = f"unix:{request['store']}"
    chunks = max(1, request["bytes"] // CHUNK_BYTES)
    chunk = bytes(request["bytes"] // chunks)
    seconds = []
    echoed = threading.Barrier(request["clients"], lambda: seconds.append(time.perf_counter()))

    def converse(incoming, context):
        for _ in range(request["rounds"]):
            yield from [chunk] * chunks
            for _ in range(chunks):
                next(incoming)
            echoed.wait()

    handler = grpc.method_handlers_generic_handler(
        "bare", {"echo": grpc.stream_stream_rpc_method_handler(converse)}
    )
    server = grpc.server(ThreadPoolExecutor(request["clients"]), [handler])
    server.add_insecure_port(address)
    server.start()
    for client in [
        subprocess.Popen([sys.executable, __file__, address, str(chunks)]) for _ in range(request["clients"])
    ]:
        client.wait()
    server.stop(None)
    return statistics.median(later - earlier for earlier, later in itertools.pairwise(seconds))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        echo(sys.argv[1], int(sys.argv[2]))
    else:
        answer(seconds=serve(read_request()))
