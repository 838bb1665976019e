"""Generate the gRPC stubs from protos/. With --check, fail if the committed ones differ."""

import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [f"--{kind}_out={scratch}" for kind in ("python", "pyi", "grpc_python")]
        sources = map(str, sorted((ROOT / "protos").rglob("*.proto")))
        if status := protoc.main(["protoc", f"-I{ROOT / 'protos'}", *outputs, *sources]):
            return int(status)
        for stub in sorted(Path(scratch).rglob("*.py*")):
            committed = ROOT / stub.relative_to(scratch)
            if "--check" not in sys.argv:
                committed.write_bytes(stub.read_bytes())
            elif not committed.exists() or committed.read_bytes() != stub.read_bytes():
                print(f"{committed} is out of date; run scripts/generate_stubs.py", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
