"""An OAuth 2 server, in which Authlib enforces PKCE, client auth, redirect URIs, one-use codes."""

from types import SimpleNamespace

from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2.rfc6749 import ClientMixin, grants
from authlib.oauth2.rfc7636 import CodeChallenge
from flask import Flask, request


class Client(ClientMixin):
    def __init__(self, client_id):
        self.client_id = client_id

    def get_client_id(self):
        return self.client_id

    def get_allowed_scope(self, scope):
        return scope or ""

    def check_redirect_uri(self, uri):
        return uri.startswith("http://127.0.0.1:")

    def check_client_secret(self, secret):
        return secret == "client-secret"

    def check_endpoint_auth_method(self, method, endpoint):
        return (method == "none") == self.client_id.startswith("public")

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return True


class OAuthServer:
    def __init__(self):
        self.app = Flask(__name__)
        self.app.config["OAUTH2_REFRESH_TOKEN_GENERATOR"] = True
        self.lifetime = 3600
        self.issued = []
        self.refreshable = set()
        self.grants = {}
        """For each access token, its `resource` and `scope`."""
        self.requests = []
        self.registered = []
        self.metadata = {}
        """Changes to what it publishes."""
        self.well_known = "oauth-authorization-server"
        codes, outer = {}, self
        methods = ["client_secret_basic", "client_secret_post", "none"]

        def save_token(token, request):
            token["expires_in"] = self.lifetime
            self.issued.append(token["access_token"])
            self.refreshable.add(token["refresh_token"])
            resource = request.payload.data.get("resource")
            self.grants[token["access_token"]] = resource, token.get("scope", "").split()

        class CodeGrant(grants.AuthorizationCodeGrant):
            TOKEN_ENDPOINT_AUTH_METHODS = methods

            def save_authorization_code(self, code, request):
                asked = request.payload.data
                codes[code] = SimpleNamespace(
                    code=code,
                    code_challenge=asked["code_challenge"],
                    code_challenge_method=asked["code_challenge_method"],
                    get_redirect_uri=lambda: asked["redirect_uri"],
                    get_scope=lambda: asked.get("scope", ""),
                )

            def query_authorization_code(self, code, client):
                return codes.get(code)

            def delete_authorization_code(self, authorization_code):
                del codes[authorization_code.code]

            def authenticate_user(self, authorization_code):
                return "somebody"

        class RefreshGrant(grants.RefreshTokenGrant):
            TOKEN_ENDPOINT_AUTH_METHODS = methods
            INCLUDE_NEW_REFRESH_TOKEN = True

            def authenticate_refresh_token(self, token):
                if token in outer.refreshable:
                    return SimpleNamespace(token=token, check_client=bool, get_scope=str)

            def authenticate_user(self, credential):
                return "somebody"

            def revoke_old_credential(self, credential):
                outer.refreshable.remove(credential.token)

        server = AuthorizationServer(self.app, Client, save_token)
        server.register_grant(CodeGrant, [CodeChallenge()])
        server.register_grant(RefreshGrant)
        self.app.post("/token")(server.create_token_response)

        @self.app.get("/authorize")
        def authorize():
            user = None if "deny" in request.headers else "somebody"
            grant = server.get_consent_grant(end_user=user)
            return server.create_authorization_response(grant=grant, grant_user=user)

        @self.app.before_request
        def record():
            self.requests.append((request.path, request.values.to_dict()))

        @self.app.post("/register")
        def register():
            self.registered.append(request.json)
            return {**request.json, "client_id": f"public-{len(self.registered)}"}, 201

        @self.app.get("/.well-known/<name>")
        def metadata(name):
            published = {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "registration_endpoint": f"{self.url}/register",
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": methods,
            }
            return (published | self.metadata, 200) if name == self.well_known else ("", 404)

    def settings(self, **changes):
        return {
            "authorize_url": f"{self.url}/authorize",
            "token_url": f"{self.url}/token",
            "client_id": "agent",
            "client_secret": "client-secret",
            "scopes": ["read", "write"],
            **changes,
        }

    def consent(self, asked, **headers):
        """Follow the link of a tool.auth_required event, and return where it sends the browser."""
        reply = self.browser.get(asked.payload["authorization_url"], headers=headers)
        assert reply.is_redirect, reply.text
        return reply.headers["location"]
