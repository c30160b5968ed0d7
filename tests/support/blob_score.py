"""score.py with a home-made identity, every library's log shown, and no reach beyond loopback."""

import logging
import sys
import time
from pathlib import Path

import jwt
from azure.core.credentials import AccessToken

sys.path.insert(0, str(Path(__file__).parents[2]))

import score
from score import run  # noqa: F401
from vlscore.media import blob_storage


class Identity:
    """Azurite checks a token's claims, but not its signature."""

    def get_token(self, *scopes, **_):
        now = int(time.time())
        claims = {"aud": scopes[0].removesuffix(".default"), "iss": "https://sts.windows.net/test/"}
        claims |= {"iat": now - 60, "nbf": now - 60, "exp": now + 3600}
        return AccessToken(jwt.encode(claims, "k" * 32), claims["exp"])


def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise RuntimeError("a test looked up a host")


def init():
    sys.addaudithook(stay_on_loopback)
    blob_storage.managed_identity = lambda _: Identity()
    blob_storage.SILENCE_SECONDS = 1.5
    score.init()
    for name in "azure", "urllib3":
        logging.getLogger(name).setLevel(logging.DEBUG)
        logging.getLogger(name).addHandler(logging.StreamHandler())
        logging.getLogger(name).propagate = False
