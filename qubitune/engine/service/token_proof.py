"""How a server shows that it knows a token, before its client sends that token.

It signs the client's random challenge with the token's hash, which is all that it keeps.
"""

import hashlib
import hmac

CHALLENGE_HEADER, PROOF_HEADER = "Qubitune-Challenge", "Qubitune-Proof"


def secret_hash(secret: str) -> str:
    """A secret is random and long, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def token_hint(token_hash: str) -> str:
    """Opens a challenge, to say which token it is for. The other 192 bits stay secret."""
    return token_hash[:16]


def proof_of(token_hash: str, challenge: str) -> str:
    return hmac.new(token_hash.encode(), challenge.encode(), "sha256").hexdigest()
