"""Which hosts hold each shard's blocks. It decides where a shard is loaded, and never what it is."""

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from guagua_py.data.files.splits import ShardPlan
from guagua_py.storage import store_for
from guagua_py.storage.store import BlockLocation

_LOOKUPS_AT_ONCE, _BUDGET_S = 16, 5.0


def short_name(host: str) -> str:
    return host.lower() if host.replace(".", "").isdecimal() else host.lower().partition(".")[0]


def bytes_by_host(shards: Sequence[ShardPlan]) -> list[Counter[str]]:
    uris = list(
        {split.file.uri: None for shard in shards for split in shard.splits if "hdfs://" in split.file.uri}
    )
    deadline = time.monotonic() + _BUDGET_S

    def look_up(uri: str) -> list[BlockLocation]:
        return store_for(uri).blocks(uri) if time.monotonic() < deadline else []

    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        blocks = dict(zip(uris, pool.map(look_up, uris), strict=True))
    found: list[Counter[str]] = [Counter() for _ in shards]
    for shard, hosts in zip(shards, found, strict=True):
        for split in shard.splits:
            own = blocks.get(split.file.uri, [])
            first, last = (
                bisect_right(own, at, key=lambda block: block.end) for at in (split.start, split.end - 1)
            )
            for block in own[first : last + 1]:
                overlap = min(block.end, split.end) - max(block.start, split.start)
                hosts.update(dict.fromkeys(map(short_name, block.hosts), overlap))
    return found
