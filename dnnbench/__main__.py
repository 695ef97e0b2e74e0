"""The entry point."""

import sys

_NEED_NO_WORKER = {"list", "cache", "merge", "-h", "--help", "--version"}


def main() -> None:
    if len(sys.argv) > 1 and _NEED_NO_WORKER.isdisjoint(sys.argv[1:]):
        # Both processes spend their first tenth of a second on imports, so they do it side by side.
        from dnnbench.runner.process import WorkerProcess

        WorkerProcess.start_early()
    from dnnbench import cli

    cli.main()


if __name__ == "__main__":
    main()
