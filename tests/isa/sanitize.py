"""`make test-asan`: runs the kernels under AddressSanitizer and UndefinedBehaviorSanitizer."""

import shlex
import subprocess
import sys

from dnnbench.toolchain.machine import detect_machine
from tests.builds import PRECOMPILING, precompile_headers
from tests.isa import workload


def main():
    precompile_headers()
    asked = subprocess.run(["gcc", "-print-file-name=libasan.so"], capture_output=True, text=True)
    preload = f"LD_PRELOAD={asked.stdout.strip()}"
    environment = {
        # The compiler would inherit the worker's sanitizer.
        "CC": shlex.join(["env", "-u", "LD_PRELOAD", PRECOMPILING, "gcc"]),
        "DNNBENCH_CFLAGS": "-O0 -g -fsanitize=address,undefined -fno-sanitize-recover=all",
        "DNNBENCH_WORKER": shlex.join(["env", preload, sys.executable]),
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    isa = detect_machine().isas()[-1].name
    passed, problems = workload.run(isa, environment, workload.everything(0.5))
    print(f"{isa} under ASan and UBSan: {passed} problems passed", *problems, sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
