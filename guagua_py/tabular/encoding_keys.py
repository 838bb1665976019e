"""The keys that choose an encoding are refused where they make no sense."""

from guagua_py.config.job import Job
from guagua_py.errors import ConfigError

_ENCODINGS = ("input.numbers", "input.categories")


def check_encoding_keys(job: Job, is_sparse: bool, takes_raw_values: bool, labelled: bool) -> None:
    for key in job.changed_by_hand(*_ENCODINGS, "input.special"):
        if takes_raw_values and key in _ENCODINGS:
            raise ConfigError(f"{key} is set, but {job.program} takes the columns as they are; leave it out")
        if is_sparse:
            raise ConfigError(
                f"{key} is set, but LIBSVM input has no columns to encode; "
                "leave it out, or save the input as CSV or Parquet"
            )
        if not (job.input.standardize or takes_raw_values):
            raise ConfigError(
                f"{key} makes scaled inputs, but input.standardize is false; leave one of the two out"
            )
    if job.input.categories == "target" and not labelled:
        raise ConfigError(
            f"input.categories=target needs a label, and {job.program} learns none; leave it out"
        )
    if job.input.numbers == "woe" and not labelled:
        raise ConfigError(f"input.numbers=woe needs a label, and {job.program} learns none; leave it out")
