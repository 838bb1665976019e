"""Data locality is which hosts hold a shard's blocks. It decides where a shard is loaded, and no result."""

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

from guagua_py.data.files.splits import ShardPlan, Split
from guagua_py.storage import store_for
from guagua_py.storage.store import BlockLocation

_LOOKUPS_AT_ONCE = 16
_LOOKUP_BUDGET_S = 5.0


def short_name(host: str) -> str:
    """Return a host's name without its domain. An IPv4 address stays whole."""
    is_ip_address = host.replace(".", "").isdecimal()
    if is_ip_address:
        return host
    return host.lower().partition(".")[0]


def bytes_by_host(shards: Sequence[ShardPlan]) -> list[Counter[str]]:
    """Return, for each shard, how many of its bytes each host holds."""
    uris = dict.fromkeys(split.file.uri for shard in shards for split in shard.splits)
    blocks = _locate_blocks([uri for uri in uris if store_for(uri).has_blocks(uri)])
    return [_count_bytes(shard, blocks) for shard in shards]


def _locate_blocks(uris: Sequence[str]) -> dict[str, list[BlockLocation]]:
    """Look up as many files as the time allows."""
    deadline = time.monotonic() + _LOOKUP_BUDGET_S

    def look_up(uri: str) -> list[BlockLocation]:
        if time.monotonic() >= deadline:
            return []
        return store_for(uri).blocks(uri)

    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        return dict(zip(uris, pool.map(look_up, uris), strict=True))


def _count_bytes(shard: ShardPlan, blocks: Mapping[str, list[BlockLocation]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for split in shard.splits:
        for block in _overlapping(blocks.get(split.file.uri, []), split):
            overlap = min(block.end, split.end) - max(block.start, split.start)
            hosts = map(short_name, block.hosts)
            counts.update(dict.fromkeys(hosts, overlap))
    return counts


def _overlapping(blocks: list[BlockLocation], split: Split) -> list[BlockLocation]:
    first = bisect_right(blocks, split.start, key=attrgetter("end"))
    last = bisect_right(blocks, split.end - 1, key=attrgetter("end"))
    return blocks[first : last + 1]
