"""`dnnbench cache`"""

import shutil
from pathlib import Path

import click

from dnnbench.cli.help import Command
from dnnbench.core.errors import SetupError
from dnnbench.toolchain.cache import cache_dir, checkouts_dir, entries, exports_dir


@click.command(
    "cache",
    cls=Command,
    examples=[
        "cache clear",
    ],
)
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
def command(action: str) -> int:
    """Show or clear the built kernels, stored peaks and exported models."""
    clears = action == "clear"
    try:
        sizes = {path: path.stat().st_size for path in entries() if path.suffix != ".lock"}
        for folder in exports_dir().glob("*"):
            for path in folder.glob("*/model.onnx*"):
                sizes[folder] = sizes.get(folder, 0) + path.stat().st_size
        for path in entries() if clears else ():
            path.unlink(missing_ok=True)
        for folder in filter(Path.is_dir, (checkouts_dir(), exports_dir()) * clears):
            shutil.rmtree(folder)
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}") from None
    for path, size in () if clears else sizes.items():
        click.echo(f"{size >> 10:>6} KiB  {path.relative_to(cache_dir())}")
    summary = f"{len(sizes)} files, {sum(sizes.values()) >> 10} KiB"
    click.echo(f"removed {summary} from {cache_dir()}" if clears else f"{summary} in {cache_dir()}")
    return 0
