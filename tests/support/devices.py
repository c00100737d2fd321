"""A terminal in the device flow."""

from mcpweir_authz.clients.profile import DEVICE_GRANT
from tests.support.deployment import BILLING


class Device:
    def __init__(self, weir, client=None, **fields):
        registered = (
            client or weir.register(grant_types=[DEVICE_GRANT, "refresh_token"], redirect_uris=None).json()
        )
        self.weir, self.client = weir, client or {"client_id": registered["client_id"]}
        endpoint = weir.http.get("/.well-known/oauth-authorization-server").json()[
            "device_authorization_endpoint"
        ]
        self.answer = weir.http.post(endpoint, data={"resource": BILLING} | self.client | fields)
        self.codes = self.answer.json()

    def poll(self, **fields):
        return self.weir.token(
            grant_type=DEVICE_GRANT, device_code=self.codes["device_code"], **self.client | fields
        )

    def consent_page(self, browser, typed=None):
        return browser.submit(
            browser.get(self.codes["verification_uri"]), user_code=typed or self.codes["user_code"]
        )

    def decide(self, decision="allow", browser=None):
        browser = browser or self.weir.browser
        assert browser.submit(self.consent_page(browser), decision=decision).status_code == 200
        return self
