"""Rewrite the table in details.md from the list of checks: `python docs/make_checks.py`."""

import re
from pathlib import Path

from tallymark.cli.arguments import as_flag
from tallymark.evidence.checks import CHECKS

PAGE = Path(__file__).with_name("details.md")


def up_to_date(page: str) -> str:
    lines = ["| Refused | Override |", "| --- | --- |"]
    for check in CHECKS:
        finds = check.finds.replace("|", "\\|")
        lines.append(f"| {finds} | `{as_flag(check.override)}`, if {check.unless} |")
    table = "\n".join(lines) + "\n"
    return re.sub(r"(?m)^\| Refused \|.*\n(\|.*\n)*", lambda _: table, page, count=1)


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
