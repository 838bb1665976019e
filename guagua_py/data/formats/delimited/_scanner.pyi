from guagua_py.arrays import Array

def count_lines(text: bytes, /) -> int: ...
def scan(
    text: bytes,
    separator: bytes,
    point: bytes,
    missing: bytes,
    slots: Array,
    capacity: int,
    numbers: Array,
    spans: Array,
    /,
) -> int: ...
