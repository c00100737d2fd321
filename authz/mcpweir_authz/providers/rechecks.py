"""Ask the provider, again and again, whether its users are still let in, and with which groups."""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial

from sqlalchemy import Connection

from mcpweir_authz.providers.identity_provider import IdentityProvider, Person
from mcpweir_authz.providers.oauth_client import GrantEndedError
from mcpweir_authz.providers.remote_issuer import ProviderError, RejectedTokenError
from mcpweir_authz.store import head, identities
from mcpweir_authz.store.identities import Due
from mcpweir_core.durations import MINUTE
from mcpweir_core.storage.store import Store

log = logging.getLogger(__name__)

_AT_ONCE = 10
_RETRY_SECONDS = 2 * MINUTE  # longer than all the requests of one check can take


class Rechecks:
    def __init__(self, providers: Iterable[IdentityProvider], store: Store) -> None:
        self._providers = {each.settings.issuer: each for each in providers if each.settings.client_id}
        self._store = store
        self._database = store.database

    async def begin(self, *, takes_passwords: bool) -> None:
        """End the access of those whose way in has left the config."""
        await self._database.write(identities.sign_out_all_but, list(self._providers))
        if not takes_passwords:
            await self._database.write(identities.sign_out_local_users)

    async def run_due(self) -> bool:
        """One batch. Return whether there was one."""
        issuers = list(self._providers)
        if not issuers or not await self._database.read(identities.any_due, issuers):
            return False
        batch = await self._database.write(identities.take_due, issuers, _AT_ONCE, _RETRY_SECONDS)
        await asyncio.gather(*map(self._recheck, batch))
        return bool(batch)

    async def _recheck(self, due: Due) -> None:
        provider, key = self._providers[due.issuer], self._store.master_key
        try:
            tokens = await provider.client.refresh(identities.refresh_token_of(due, key))
            # At once, since the last one may be spent, whatever fails from here on.
            await self._database.write_patiently(
                partial(
                    identities.keep_refresh_token, key=key, due=due, refresh_token=str(tokens.refresh_token)
                )
            )
            # Section 12.2: a refresh need not bring an ID token, and if it does, it is for the same person.
            claims = await provider.verify(tokens.id_token, "sub") if tokens.id_token else {}
            if claims.get("sub", due.subject) != due.subject:
                raise GrantEndedError
            person = await provider.described(due.subject, claims, tokens)
        except GrantEndedError:
            person = Person(due.issuer, due.subject, None, [])
        except (ProviderError, RejectedTokenError) as error:
            log.warning("Cannot ask %s about a user, whose access will lapse: %s", provider.name, error)
            return
        await self._database.write(self._conclude, provider, due, person)

    def _conclude(self, connection: Connection, provider: IdentityProvider, due: Due, person: Person) -> None:
        if person.groups:
            identities.lock_for(connection, person)
        else:
            head.advance(connection)
        user = identities.still_due(connection, due)
        if user is None:
            return
        if person.groups:
            identities.vouch(connection, provider, user, person.groups)
        else:
            identities.sign_out(connection, user.id)
        if person.groups != user.groups:
            event = "user.regrouped" if person.groups else "user.signed_out"
            self._store.audit.note(
                event, user=user.id, name=user.name, by=provider.name, groups=person.groups
            )
