"""Clears the folder of a dump, so that it holds no tensor of an earlier run."""

import re
from pathlib import Path

from dnnbench.core.errors import SetupError

# Whatever else lies there is the user's.
_OURS = re.compile(
    r"(?:dw_|diff_|attr_post_op_dw_)?(?:src|wei|bias|dst|mean|variance|scale|shift|post_op)\w*"
    r"(?:\.expected|\.initial)?\.npy|(?:inputs|outputs(?:\.expected)?)\.npz"
)


def remove_old_dump(folder: Path, spared: set[Path]) -> None:
    """`spared` are the files and folders that this run reads."""
    try:
        for path in [*folder.glob("*.np?"), *folder.glob("[0-9]*-*/*.np?")]:
            is_read = not spared.isdisjoint({path.resolve(), path.parent.resolve()})
            if _OURS.fullmatch(path.name) and not is_read:
                path.unlink()
    except OSError as error:
        raise SetupError(f"cannot dump to {folder}: {error.strerror}") from None
