"""The layers between a model's products, against oneDNN."""

import statistics

from benchmarks.common import LONG_MS, against_onednn, heading, mean_speedup, row


def by_driver(options):
    ours = against_onednn(options, "run model_ops", LONG_MS)
    yield heading("`run model_ops`", "Mean", "Median", "Lowest", "Roof", "Rows")
    for driver in (*dict.fromkeys(each["driver"] for each in ours), "all"):
        own = [each for each in ours if driver in (each["driver"], "all")]
        speedups = [each["speedup"] for each in own]
        shares = [each["roofline_fraction"] for each in own if each["roofline_fraction"]]
        roof = f"{statistics.median(shares):.0%}" if shares else ""
        middle = statistics.median(speedups)
        yield row(driver, mean_speedup(own), middle, min(speedups), roof, len(own))
