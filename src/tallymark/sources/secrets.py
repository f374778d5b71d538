"""Keep secrets out of reports: the logins in addresses, and settings such as `api_key`."""

import re
from typing import Any

_HIDDEN = "<hidden>"
_SECRET_SETTING = re.compile(
    r"(?<=[:,?&])(\s*[\w.-]{0,40}"
    r"(?:key(?!word)|token(?!s|i[sz]er)|secret|passw|credential|auth(?!ors?\b))[\w.-]{0,40}\s*=)"
    r"""(?:"[^"]*"|'[^']*'|[^,&]*)""",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


def redact_text(text: str) -> str:
    """Text without the login of an address, or a model's setting such as `api_key=`."""
    return _SECRET_SETTING.sub(rf"\1{_HIDDEN}", _LOGIN.sub(f"{_HIDDEN}@", text))


def redact_parameters(value: Any, name: str = "") -> Any:
    """A model's parameters, as JSON holds them, without the text of any secret."""
    if isinstance(value, dict):
        return {key: redact_parameters(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_parameters(item, name) for item in value]
    if not isinstance(value, str):
        return value
    return _HIDDEN if _SECRET_SETTING.search(f",{name}=") else redact_text(value)
