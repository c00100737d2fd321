"""A CI job or a pod presents its platform's JWT, and so needs no stored secret (RFC 7523 section 2.1)."""

from mcpweir_authz.grants.base import MachineAccess
from mcpweir_authz.grants.jwt_bearer import JwtBearerGrant
from mcpweir_authz.minting import TokenResponse
from mcpweir_authz.providers import claims as conditions
from mcpweir_authz.providers.workloads import PREFIX, Workload
from mcpweir_core.durations import DAY
from mcpweir_core.text import visible


class WorkloadGrant(MachineAccess, JwtBearerGrant):
    """A platform gives the same JWT until it is due, so one can be used more than once."""

    IS_FOR_IDENTITY_ASSERTIONS = False
    MAX_LIFETIME = DAY
    USES_DATABASE = False
    NEEDS_CLIENT = False

    async def prepare(self) -> None:
        workload = self._workload()
        audience = workload.settings.audience
        self._claims = await self.verified(workload.remote, [audience] if audience else self.our_names)
        self.request.client = workload.client

    def issue(self) -> TokenResponse:
        request = self.request
        scopes = self.machine_scopes(request.payload.scope)
        token = self.server.minter.for_machine(
            request.client,
            request.target,
            scopes,
            request.sequence,
            self.key_for(request.target),
            self._claims["exp"],
        )
        token.logged["workload"] = visible(str(self._claims["sub"]), 200)
        return token

    def _workload(self) -> Workload:
        """The first whose claims hold, among those for the server that is asked for."""
        claims, request, fleet = self.unverified().claims, self.request, self.server.fleet
        named = request.form.get("client_id", "")
        wanted = {server.name for resource in request.payload.resources if (server := fleet.find(resource))}
        fitting = [
            each
            for each in self.server.workloads.get(str(claims.get("iss")), ())
            if conditions.holds(each.settings.claims, claims)
            and (each.client.id == named or not named.startswith(PREFIX))
        ]
        if not fitting:
            raise self.refusal("fits no workload here. Check its 'iss' and the configured claims")
        return next((each for each in fitting if wanted.issubset(each.settings.servers)), fitting[0])
