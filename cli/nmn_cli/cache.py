from collections import defaultdict
from typing import Annotated, Any

from typer import Option

from nmn_cli import options
from nmn_cli.output import group
from nmn_core import CacheEntry, cache_folder, clean_cache, list_cache
from nmn_core.kit import examples, print_json, print_table, size_text

app = group("See and free the room that derived files take.")


@app.command("list", epilog=examples("nmn cache list", "nmn cache list --json"))
def list_entries(as_json: options.Json = False) -> None:
    """Show what the cache holds, by data and kind."""
    groups = _grouped(list_cache())
    if as_json:
        print_json(groups)
        return
    rows = [
        (
            each["data"] or "any",
            each["kind"],
            each["entries"],
            size_text(each["bytes"]),
            "yes" if each["in_use"] else "",
        )
        for each in groups
    ]
    print_table(["data", "kind", "entries", "size", "in use"], rows)
    print(f"\n{size_text(sum(each['bytes'] for each in groups))} in {cache_folder()}")


@app.command(epilog=examples("nmn cache clean", "nmn cache clean --data ~/gqa --kind encodings"))
def clean(
    data: options.Data = None,
    kind: Annotated[list[str] | None, Option(help="A kind from `nmn cache list`. May be repeated.")] = None,
    as_json: options.Json = False,
) -> None:
    """Remove derived files, except those that a running job uses. They are made again when needed."""
    freed, kept = (sum(each.bytes for each in entries) for entries in clean_cache(data, kind or ()))
    if as_json:
        print_json({"freed_bytes": freed, "bytes_in_use": kept})
    else:
        print(f"Freed {size_text(freed)}." + (f" Running jobs keep {size_text(kept)}." if kept else ""))


def _grouped(entries: list[CacheEntry]) -> list[dict[str, Any]]:
    groups: dict[tuple[str | None, str], list[CacheEntry]] = defaultdict(list)
    for each in entries:
        groups[each.data, each.kind].append(each)
    listed: list[dict[str, Any]] = [
        {
            "data": data,
            "kind": kind,
            "entries": len(alike),
            "bytes": sum(each.bytes for each in alike),
            "in_use": any(each.in_use for each in alike),
        }
        for (data, kind), alike in groups.items()
    ]
    return sorted(listed, key=lambda each: -each["bytes"])
