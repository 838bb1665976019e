from guagua_py.arrays import Array

def count_lines(text: bytes, /) -> int: ...
def scan(
    text: bytes,
    separator: bytes,
    point: bytes,
    gaps: bytes,
    slots: Array,
    room: int,
    numbers: Array,
    spans: Array,
    /,
) -> int: ...
