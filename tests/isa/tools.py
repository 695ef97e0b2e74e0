"""Installs the compilers and emulators that the ISA tests need, where they are missing."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

HOST = platform.machine()
FOREIGN = "aarch64" if HOST == "x86_64" else "x86_64"
_FOREIGN_PYTHON = "3.13"


def gcc_for(architecture):
    return "gcc" if architecture == HOST else f"{architecture}-linux-gnu-gcc"


def qemu_for(architecture, cpu):
    libraries = [] if architecture == HOST else ["-L", f"/usr/{architecture}-linux-gnu"]
    return [f"qemu-{architecture}", "-cpu", cpu, *libraries]


def install_system_packages():
    foreign = FOREIGN.replace("_", "-")
    debian = "arm64" if FOREIGN == "aarch64" else "amd64"
    packages = {
        "clang": ["clang", "libomp-dev"],
        gcc_for(FOREIGN): [f"gcc-{foreign}-linux-gnu", f"libc6-dev-{debian}-cross"],
        f"qemu-{FOREIGN}": ["qemu-user"],
    }
    install(
        [name for program, names in packages.items() if not shutil.which(program) for name in names]
    )


def install(missing):
    if missing:
        if not shutil.which("apt-get"):
            sys.exit(f"Install these first: {' '.join(missing)}")
        apt = [
            *(["sudo"] if os.geteuid() else []),
            "env",
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
            "-qq",
        ]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-y", *missing], check=True, stdout=subprocess.DEVNULL)


def _conda(prefix, *arguments):
    if not shutil.which("micromamba"):
        sys.exit("Install micromamba first: SIMDe and the emulated Python come from conda-forge.")
    command = ["micromamba", "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge"]
    subprocess.run([*command, *arguments], check=True, stdout=subprocess.DEVNULL)


def simde_include(tools: Path):
    prefix = tools.resolve() / "simde"
    if not (prefix / "include/simde").is_dir():
        _conda(prefix, "simde=0.8.2")
    return prefix / "include"


def foreign_python(tools: Path):
    """A Python of the other architecture, with what a worker imports."""
    prefix = tools.resolve() / f"python-{FOREIGN}"
    packages = prefix / f"lib/python{_FOREIGN_PYTHON}/site-packages"
    if not (packages / "ml_dtypes").is_dir():
        subdir = "linux-aarch64" if FOREIGN == "aarch64" else "linux-64"
        _conda(prefix, "--platform", subdir, f"python={_FOREIGN_PYTHON}", "numpy", "cffi")
        subprocess.run(
            [
                sys.executable, "-m", "pip", "install", "-q", "--target", str(packages),
                "--no-deps", "--only-binary=:all:", "--python-version", _FOREIGN_PYTHON,
                "--platform", f"manylinux_2_28_{FOREIGN}", "--platform", f"manylinux2014_{FOREIGN}",
                "filelock", "platformdirs", "ml-dtypes!=0.7.0",
            ],
            check=True,
        )  # fmt: skip
    return prefix / f"bin/python{_FOREIGN_PYTHON}"
