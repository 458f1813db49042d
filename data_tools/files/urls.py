"""Scenes on a server, by a URL that the user gave. Its query and password may be secrets, and are never shown."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from data_tools.errors import InputError

_SCHEME = re.compile(r"([a-z][a-z\d+]+)://", re.IGNORECASE)
# A URL that was taken for a path has only one slash.
_SECRETS = re.compile(r"(?:(?<=://)|(?<=:/))[^/\s]*@|(?<=\S)\?\S*[^\s:,.'\"`]")

# GDAL would wait for ever.
PATIENCE = {
    "GDAL_HTTP_CONNECTTIMEOUT": 10,
    "GDAL_HTTP_LOW_SPEED_TIME": 20,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1000,
    "GDAL_HTTP_MAX_RETRY": 2,
    "GDAL_HTTP_RETRY_DELAY": 1,
}


@dataclass(frozen=True, repr=False)
class Url:
    """An ``https://``, ``http://`` or ``s3://`` address. As text, it has no query, user name or password."""

    address: str

    def __str__(self) -> str:
        return hide_secrets(self._encoded)

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def as_path(self) -> Path:
        """``/host/folder/file``, from which to name its results."""
        return Path("/", re.sub(r"[\x00-\x1f\\:*?<>|]", "_", unquote(str(self).partition("://")[2])))

    @property
    def gdal_path(self) -> str:
        """What GDAL opens. It holds the secrets."""
        scheme, rest = self.address.split("://", 1)
        return f"/vsis3/{rest}" if scheme == "s3" else f"/vsicurl/{self._encoded}"

    def gdal_options(self) -> dict[str, object]:
        """The settings with which GDAL reads this one file, and asks the server for no other."""
        return patience() | {
            "CPL_VSIL_CURL_ALLOWED_FILENAME": self.gdal_path,
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            # Otherwise a process would remember a failure, or the file as it once was.
            "CPL_VSIL_CURL_NON_CACHED": self.gdal_path.partition("://")[0],
        }

    @property
    def _encoded(self) -> str:
        return quote(self.address.partition("#")[0], safe="%/:?&=@+,;$!*'()[]~", errors="surrogateescape")


def patience() -> dict[str, object]:
    """The settings that bound GDAL's wait for a server, but for those that the user has set."""
    return {name: value for name, value in PATIENCE.items() if name not in os.environ}


def path_or_url(text: str | os.PathLike[str] | Url) -> Path | Url:
    """What a user named. Only a string can be a URL, since a ``Path`` loses one of its slashes."""
    if isinstance(text, Url):
        return text
    if not (isinstance(text, str) and (match := _SCHEME.match(text))):
        return Path(text)
    url = Url(match[0].lower() + text[match.end() :])
    if match[1].lower() not in ("https", "http", "s3"):
        raise InputError(f"{url}: only https://, http:// and s3:// URLs are read")
    return url


def is_url(text: str) -> bool:
    """Whether the text begins with a scheme, such as ``https://``."""
    return bool(_SCHEME.match(text))


def hide_secrets(text: str) -> str:
    """Text without the queries, user names and passwords of the URLs in it."""
    return _SECRETS.sub("", text)


def _hide_in_log(record: logging.LogRecord) -> bool:
    record.msg, record.args = hide_secrets(record.getMessage()), None
    return True


def hide_secrets_in_logs() -> None:
    """GDAL's warnings quote the URL, and rasterio logs them."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] == "rasterio":
            logging.getLogger(name).addFilter(_hide_in_log)
