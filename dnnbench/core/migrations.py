"""All that is needed to read the files of other releases. tests/data has a sample of each.

No format has changed but for new optional fields, which take their defaults where they are absent.
So results and tuned plans need only a check of their version. YAML sets carry no version.
"""

from dnnbench.core.errors import InputError

RESULT_SCHEMA, TUNED_VERSION = 1, 1
# The first results have no `settings` field. Their repro line gives these options, and no others.
OPTIONS_IN_FIRST_RESULTS = ("mode", "fill", "load", "seed", "impl", "skip-impl")


def check_version(field: str, found: object, newest: int) -> None:
    if isinstance(found, int) and found > newest:
        raise InputError(f"{field} {found} is from a newer dnnbench; upgrade to read it")
