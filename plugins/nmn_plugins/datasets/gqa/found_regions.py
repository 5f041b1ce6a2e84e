"""The wording that the readers of region features share."""

PROBLEMS_SHOWN = 20
WANTED = "LXMERT's or bottom-up-attention's TSV, GQA's HDF5, a folder of per-image .npz, or a region file of its own"
CONVERT = "Pass each image's boxes and features to `nmn_core.write_regions`, as docs/data.md shows."


def listed(problems: list[str]) -> str:
    more = [f"and {len(problems) - PROBLEMS_SHOWN:,} more"] if len(problems) > PROBLEMS_SHOWN else []
    return "; ".join(problems[:PROBLEMS_SHOWN] + more)
