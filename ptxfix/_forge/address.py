"""What a remote's URL says about the forge and the project."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ptxfix._errors import PtxfixError

_SCP_LIKE = re.compile(r"(?P<server>(?:[^/@]+@)?(?P<host>\[[^\]/]+\]|[^/:@]{2,}):/?)(?P<path>(?!:).*)")


@dataclass(frozen=True)
class Address:
    server: str  # all before the path, less any user name and password that go with HTTP
    host: str  # empty for a folder
    path: str
    suffix: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        if "://" in url:
            server, host, path = _split(url)
        elif match := _SCP_LIKE.fullmatch(url):
            server, host, path = match["server"], match["host"].strip("[]").lower(), match["path"]
        else:
            server, host, path = "", "", url
        path = path.rstrip("/")
        # Without the suffix GitLab redirects, and git is told to follow no redirect.
        has_suffix = path.endswith(".git") or server.startswith("http")
        return cls(server, host, path.removesuffix(".git"), ".git" if has_suffix else "")

    @property
    def is_http(self) -> bool:
        return self.server.startswith(("http://", "https://"))

    @property
    def web_root(self) -> str:
        """Where the forge serves HTTP. An SSH remote's port says nothing about that."""
        if self.is_http:
            return self.server
        return f"https://[{self.host}]/" if ":" in self.host else f"https://{self.host}/"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def url_of(self, other: str, instead_of: str) -> str:
        """The URL of another project on the same server, reached in the same way."""
        return self.server + self.path.removesuffix(instead_of) + other + self.suffix


def _split(url: str) -> tuple[str, str, str]:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        raise PtxfixError("the host or port in the URL of the remote, or in --api-url, is malformed") from None
    place = parts.netloc.rpartition("@")[2] if parts.scheme in ("http", "https") else parts.netloc
    return f"{parts.scheme}://{place}/", host or "", parts.path.removeprefix("/")
