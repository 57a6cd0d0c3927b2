"""The parts of a URI, and its name without credentials."""

from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote

import yaml


class Uri(NamedTuple):
    """A URI as a store displays it, in which nothing needs to be percent-encoded."""

    scheme: str  # including "://"
    credentials: str  # "key:secret"
    host: str
    path: str
    query: str  # including "?"

    @classmethod
    def parse(cls, text: str) -> Uri | None:
        """Return the parts of `text`, or None if it has no scheme.

        `urllib.parse.urlsplit` does not apply: it ends the path at `#` and at the wildcard `?`,
        deletes tabs, and ends the credentials at a slash, which AWS secrets contain.
        """
        full_text = text.full_uri if isinstance(text, Redacted) else text
        scheme, separator, remainder = full_text.partition("://")
        if not separator:
            return None
        credentials, at_sign, after_credentials = remainder.partition("@")
        key, colon, secret = credentials.partition(":")
        is_secret = colon and (scheme.endswith("s3") or "/" not in secret)
        if at_sign and is_secret and "/" not in key and "?" not in key:
            remainder = after_credentials
        else:
            credentials = ""
        query = remainder[remainder.rfind("?") :] if "?" in remainder else ""
        option_name, equals_sign, _ = query[1:].partition("=")
        if not (equals_sign and option_name.isidentifier()):
            query = ""
        host = remainder.partition("/")[0].partition("?")[0]
        path = remainder.removeprefix(host).removesuffix(query)
        return cls(scheme + separator, credentials, host, path, query)

    def escaped(self) -> str:
        """Return the percent-encoded URI that pyarrow accepts."""
        userinfo = self.credentials and quote(unquote(self.credentials), safe=":") + "@"
        return self.scheme + userinfo + self.host + quote(self.path) + self.query

    def remove_credentials(self) -> Uri:
        # The whole query of an Azure shared access signature is a credential.
        is_signed = "sig" in parse_qs(self.query[1:], keep_blank_values=True)
        return self._replace(credentials="", query="" if is_signed else self.query)


class Redacted(str):
    """A URI without its credentials, which is the only form that is printed, stored or compared.

    `full_uri` opens the location, in this process and in the workers that receive the object.
    """

    full_uri: str


yaml.SafeDumper.add_representer(Redacted, lambda dumper, text: dumper.represent_str(str(text)))


def redact_credentials(text: str) -> str:
    """Return `text` as a `Redacted` if it is a URI with credentials, and otherwise unchanged."""
    uri = Uri.parse(text)
    if isinstance(text, Redacted) or not uri or uri == uri.remove_credentials():
        return text
    name = Redacted("".join(uri.remove_credentials()))
    name.full_uri = text
    return name
