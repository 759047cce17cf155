"""Says why a call failed, what to do about it, and whether the daemon may have acted on it.

gRPC tells its own causes apart only in their text. One that is not recognised counts as a lost
link, which is the cautious reading.
"""

import re

from ._credentials import Credentials
from ._error import Error, Fate, error_like

_UNSENT = ("failed to connect to all addresses", "DNS resolution failed", "errors resolving")
# A call may have caused its GPU fault, and each costs every tenant its tensors. A model stays
# unavailable until an admin loads it.
_LASTING = ("DEVICE_FAULT", "MODEL_UNAVAILABLE")
# A proxy answers so for a daemon that may never have been there.
_FROM_A_PROXY = re.compile("header with status|upstream")
# A proxy whose daemon dies during a reply ends the stream with no status, or resets it.
_CUT_OFF = re.compile("^Stream removed|RST_STREAM")
_HUNG_UP = re.compile(
    "socket closed|reset by peer|connection reset|broken pipe|end of tcp stream|alert"
    "|handshake (read|write) failed"
)
_CA = "(ca= or TENSORD_CA)"
_MAKE_ONE = "`tensorctl cert --client NAME` makes one"


class Peer:
    """What a client knows of the daemon and of its own settings.

    Attributes:
        reached: Whether the daemon has been there, and so is worth waiting for.
    """

    def __init__(self, address: str, tls: bool, given: Credentials) -> None:
        self.reached = False
        self._address = address
        self._is_unix = address.startswith("unix:")
        self._tls = tls
        self._given = given

    def explain(self, code: str, reason: str | None, details: str) -> Error:
        """With no reason, the failure comes from gRPC or from something that is not the daemon."""
        fate = Fate.FINAL
        if not reason and code in ("UNKNOWN", "INTERNAL", "CANCELLED") and _CUT_OFF.search(details):
            code = "UNAVAILABLE"
        if reason:
            self.reached = True
            message = details + (self._token_cure() if code == "UNAUTHENTICATED" else "")
            if (code == "UNAVAILABLE" and reason not in _LASTING) or reason == "QUEUE_FULL":
                fate = Fate.BUSY
        elif code != "UNAVAILABLE":
            message = f"the call to {self._address} failed: {details}"
        elif details.startswith(_UNSENT):
            cause = details.rpartition("last error: ")[2]
            text = cause.lower().replace("_", " ")
            wrong = self._wrong_setting(text)
            if advice := wrong or self._likely_cause(text):
                cause = f"{advice} [{cause}]"
            over = " over TLS" if self._tls else ""
            message = f"cannot reach tensord at {self._address}{over}: {cause}"
            if self.reached and not wrong:
                fate = Fate.UNSENT
        else:
            self.reached |= not _FROM_A_PROXY.search(details)
            message = f"lost the link to tensord at {self._address}: {details}"
            if self.reached:
                fate = Fate.LOST
        kinds = (IndexError,) if reason == "BAD_INDEX" else ()
        error = error_like(kinds, message, code, reason) if kinds else Error(message, code, reason)
        error._fate = fate
        return error

    def _token_cure(self) -> str:
        token = (self._given.token or "").strip()
        if not token:
            return "; its admin makes one with `tensorctl token`, to give as token="
        if re.fullmatch("[0-9a-fA-F]{64}", token):
            return (
                "; it looks like a token_sha256, so send the token itself, which begins with tdk_"
            )
        return "; check token= or TENSORD_TOKEN, or ask its admin for a new one"

    def _no_tls_there(self) -> str:
        if self._is_unix:
            return (
                f"a Unix socket does not speak TLS; give no CA for it {_CA}, or use insecure=True"
            )
        return (
            "it does not speak TLS; give the daemon a certificate (`tensorctl cert`), or use"
            " insecure=True on a network that you trust"
        )

    def _wrong_setting(self, cause: str) -> str | None:
        """A fault that no wait will mend."""
        if "wrong version number" in cause:
            return self._no_tls_there()
        if "not in peer certificate" in cause or "hostname verification" in cause:
            return (
                "its certificate is not for that name; connect by a name that it has, or add this"
                " one with `tensorctl cert NAME... --force`"
            )
        if "certificate verify failed" not in cause:
            return None
        if self._given.ca is None:
            return (
                "its certificate is not signed by a CA that this system trusts, or has expired;"
                f" give the ca.pem that it was made with {_CA}"
            )
        return (
            f"its certificate is not signed by the CA that was given {_CA}, or has expired; use"
            " the ca.pem that it was made with, or renew it"
        )

    def _likely_cause(self, cause: str) -> str | None:
        """A daemon hangs up in silence on a client that it cannot accept, and as it stops."""
        if "connection refused" in cause or "no such file" in cause:
            return "nothing listens there; start tensord, or check the address"
        if self.reached or not _HUNG_UP.search(cause):
            return None
        if self._is_unix:
            return self._no_tls_there() if self._tls else None
        if not self._tls:
            return (
                f"it hung up on plain text, so it probably speaks TLS; give its CA {_CA}, and not"
                " insecure=True"
            )
        if self._given.cert is None:
            return (
                "it hung up, so it probably wants a client certificate (cert= and key=, or"
                f" TENSORD_CERT and TENSORD_KEY); {_MAKE_ONE}"
            )
        return (
            "it hung up, so it probably refuses the client certificate, which must be signed by its"
            f" client_ca and not have expired; {_MAKE_ONE}"
        )
