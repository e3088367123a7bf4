"""Serves the reports at the Prefect UI's address, so that one tunnel and one password cover both."""

import base64
import hmac
import re
from pathlib import Path

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send


class ReportSite(StaticFiles):
    def __init__(self, directory: Path, password: str | None) -> None:
        super().__init__(directory=directory, html=True, check_dir=False)
        self.password = password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._is_authorized(Request(scope)):
            await super().__call__(scope, receive, send)
        elif self.password is None:
            reason = "Without a password, reports are shown only at localhost."
            await PlainTextResponse(reason, 403)(scope, receive, send)
        else:
            # Prefect's own 401 response lacks this header, without which a browser does not prompt.
            challenge = {"WWW-Authenticate": 'Basic realm="nightaudit", charset="UTF-8"'}
            await PlainTextResponse("Enter the password of the Prefect UI.", 401, challenge)(
                scope, receive, send
            )

    def _is_authorized(self, request: Request) -> bool:
        if self.password is None:
            # Any other host name could come from a web page that uses DNS rebinding.
            return bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1", request.url.hostname or ""))
        authorization = request.headers.get("authorization", "").encode()
        return hmac.compare_digest(authorization, b"Basic " + base64.b64encode(self.password.encode()))
