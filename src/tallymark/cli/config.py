"""Requirements in a project's pyproject.toml."""

import tomllib
from pathlib import Path

from tallymark.errors import InputError


def configured_rules(name: str | None) -> list[str]:
    """The rules in `[tool.tallymark]`. A setting that is not understood is never passed over."""
    nearby = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    path = Path(name) if name else next(filter(Path.is_file, nearby), None)
    if path is None:
        return []
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    settings = tools.get("tallymark", {}) if isinstance(tools, dict) else None
    rules = (
        settings.get("require", [])
        if isinstance(settings, dict) and settings.keys() <= {"require"}
        else None
    )
    if (
        not isinstance(rules, list)
        or not all(isinstance(rule, str) for rule in rules)
        or (name and not settings)
    ):
        raise InputError(
            f'{path}: [tool.tallymark] takes one setting, such as require = ["macro_f1>=0.7"].'
        )
    return rules
