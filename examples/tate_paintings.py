"""Make the paintings table from a clone of Tate's collection metadata.

    git clone https://github.com/tategallery/collection && git -C collection checkout a51d8afc
    python examples/tate_paintings.py collection tate_paintings.csv

The metadata is Tate's (CC0), and its subjects were indexed by Tate's staff. This modifies it.
"""

import argparse
import csv
import json
from pathlib import Path
from typing import Any

COLUMNS = ("accession", "year", "width", "height", "label", "medium", "artist", "title")


def label_of(subjects: dict[str, Any]) -> str:
    """Portrait wins over landscape, as many portraits are set outdoors."""
    groups = {
        (top["name"], group["name"])
        for top in subjects.get("children", ())
        for group in top.get("children", ())
    }
    if ("people", "portraits") in groups:
        return "portrait"
    scenery = {("nature", "landscape"), ("nature", "seascapes and coasts")}
    return "landscape" if groups & scenery else "other"


def row_of(record: dict[str, Any]) -> tuple[object, ...] | None:
    """A record's row, or None unless it is an indexed painting with a size in millimetres."""
    # Tate's "width" field holds the height, and its "height" field the width.
    sizes = [str(record.get(field)) for field in ("height", "width")]
    sized = record.get("units") == "mm" and all(size.isdecimal() and int(size) for size in sizes)
    if not (record.get("classification") == "painting" and record.get("subjects") and sized):
        return None
    year = (record.get("dateRange") or {}).get("startYear")
    text = (record.get(field) for field in ("medium", "all_artists", "title"))
    return record["acno"], year, *map(int, sizes), label_of(record["subjects"]), *text


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("clone", type=Path, help="the clone, or any folder of its artwork records")
    parser.add_argument("out", type=Path, help="the CSV file to write")
    options = parser.parse_args()
    folder = options.clone / "artworks" if (options.clone / "artworks").is_dir() else options.clone
    records = (json.loads(path.read_bytes()) for path in folder.rglob("*.json"))
    rows = sorted(filter(None, map(row_of, records)), key=lambda row: str(row[0]))
    if not rows:
        parser.error(f"there are no records of paintings under {folder}")
    with options.out.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([COLUMNS, *rows])
    print(f"Wrote {len(rows):,} paintings to {options.out}")


if __name__ == "__main__":
    main()
