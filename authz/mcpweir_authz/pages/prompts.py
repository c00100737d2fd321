"""`prompt`, `max_age` and `id_token_hint` (OpenID Connect Core section 3.1.2.1)."""

import re
import time
from urllib.parse import urlencode

import jwt
from authlib.oauth2.rfc6749.errors import InvalidRequestError
from authlib.oidc.core.errors import LoginRequiredError

from mcpweir_authz.forms import Form
from mcpweir_authz.store.sessions import Session

_FRESH_SIGN_IN = frozenset({"login", "select_account"})


class Prompts:
    def __init__(self, form: Form) -> None:
        self._form = form
        self._values = set(form.data.get("prompt", "").split())
        self.is_silent = "none" in self._values
        is_demanded = "login" in self._values or "max_age" in form.data
        self.fresh_sign_in = "demanded" if is_demanded else "offered" if self._values & _FRESH_SIGN_IN else ""

    def validate(self) -> None:
        if self.is_silent and len(self._values) > 1:
            raise InvalidRequestError("'prompt=none' cannot be combined with other values.")
        if not self._values <= {"none", "consent", *_FRESH_SIGN_IN}:
            raise InvalidRequestError("The 'prompt' value is not supported.")
        if not re.fullmatch(r"[0-9]{1,12}", self._form.data.get("max_age", "0")):
            raise InvalidRequestError("'max_age' must be a whole number of seconds.")

    def accept(self, session: Session) -> bool:
        max_age = self._form.data.get("max_age")
        is_too_old = max_age is not None and time.time() - session.auth_time >= int(max_age)
        return not (is_too_old or self._values & _FRESH_SIGN_IN)

    def check_hint(self, session: Session) -> None:
        hint = self._form.data.get("id_token_hint")
        try:
            # The hint can only refuse, never admit, so its signature does not matter.
            subject = (
                jwt.decode(hint, options={"verify_signature": False}).get("sub") if hint else session.user.id
            )
        except (jwt.PyJWTError, ValueError):
            raise InvalidRequestError("The 'id_token_hint' is not an ID token.") from None
        if subject != session.user.id:
            raise LoginRequiredError("Another user is signed in than the one that was asked for.")

    def query(self, **added: str) -> str:
        """The request without its demands for a fresh sign-in, which the page that gets it has just met."""
        kept = [pair for pair in self._form.pairs if pair[0] not in ("prompt", "max_age")]
        return urlencode([*kept, *added.items()])
