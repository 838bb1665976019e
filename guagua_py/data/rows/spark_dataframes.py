"""A Spark DataFrame as input: Spark writes it as Parquet where every worker can read it."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from guagua_py.errors import ConfigError
from guagua_py.storage import remote


def is_spark_frame(data: Any) -> bool:
    return type(data).__module__.startswith("pyspark.sql") and hasattr(type(data), "write")


@contextmanager
def staged(frame: Any, staging: str | None, private_dir: Path) -> Iterator[str]:
    context = frame.sparkSession.sparkContext
    default = str(context._jsc.hadoopConfiguration().get("fs.defaultFS")).rstrip("/")
    if not staging and default.startswith("hdfs://"):
        staging = f"{default}/user/{context.sparkUser()}"
    if not staging and not context.master.startswith("local"):
        raise ConfigError("a Spark DataFrame needs a folder that all executors see; set cluster.staging")
    folder = f"{staging or private_dir}/guagua-input-{secrets.token_hex(6)}"
    try:
        frame.write.parquet(
            folder.replace("s3://", "s3a://") if remote.is_remote(folder) else f"file://{folder}"
        )
        yield folder
    finally:
        remote.delete(folder) if remote.is_remote(folder) else shutil.rmtree(folder, ignore_errors=True)
