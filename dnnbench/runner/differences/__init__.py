"""Inside a worker: the runs of `dnnbench diff`."""
