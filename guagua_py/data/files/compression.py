"""A file's extension tells how it is compressed. This module lists the codecs that are read."""

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
"""It maps each extension to Arrow's name for the codec."""

SIGNATURES = (b"\x1f\x8b", b"BZh9", b"\x28\xb5\x2f\xfd")
"""A file that one of the codecs wrote starts with one of these."""

UNSUPPORTED_EXTENSIONS = (".snappy", ".lzo", ".lz4", ".deflate", ".xz", ".zip", ".7z", ".tar", ".tgz")
