"""Starting the Streamlit server, with the settings that make it safe and quick."""

import gc
import ipaddress
import os
import socket
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any

from starlette.middleware import Middleware
from starlette.responses import FileResponse
from starlette.routing import Route

from app.export.routes import PLOTLY_ROUTE
from app.ui import DEVICE_VARIABLE
from interp.base import hardware, workspace
from interp.base.errors import InputError
from interp.base.footprint import AUTO
from interp.base.workspace import READ_ONLY_VARIABLE, shipped

SCRIPT = Path(__file__).parents[1] / "ui" / "main.py"
_PORTS = range(8501, 8601)


def serve(host: str, port: int | None, *, read_only: bool, browser: bool, device: str | None = None) -> None:
    local = _is_loopback(host)
    if not (local or read_only):
        raise InputError(
            f"On {host} the token would cross the network unencrypted, and whoever has it can read your "
            "files and start training. Add --read-only, or keep 127.0.0.1 and forward the port with ssh -L."
        )
    if read_only:
        os.environ[READ_ONLY_VARIABLE] = "1"
    if device:
        os.environ[DEVICE_VARIABLE] = device if device == AUTO else hardware.present(device).pick(device).name
    port = _free_port(host, port)
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    gc.set_threshold(50_000)  # a full collection takes 0.2 s with torch loaded, and would fall into clicks
    import streamlit as st

    from app.server import access

    keys = access.Keys()
    preparing = threading.Thread(target=_prepare, daemon=True)
    workspace.visiting = lambda: threading.current_thread() is not preparing and keys.is_visiting()
    printed, opened = (address + f"/?token={one}" * (not read_only) for one in (keys.token, keys.ticket))
    secret = (
        "" if read_only else "Whoever opens this link acts as you. Without its token, they are a visitor.\n"
    )

    @asynccontextmanager
    async def announce(_: Any) -> AsyncIterator[None]:
        print(f"recallscope is at {printed}\n{secret}Ctrl-C stops it; training carries on.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[opened], daemon=True).start()
        preparing.start()
        yield

    settings = {
        "server.address": host,
        "server.port": port,
        "server.allowedHosts": ["localhost", "127.0.0.1", "::1", host] if local else [],
        "server.maxUploadSize": 200,
        "server.headless": True,
        "server.fileWatcherType": "none",  # it trips over torch's modules
        "browser.gatherUsageStats": False,
        "global.disableWidgetStateDuplicationWarning": True,  # a link sets controls that have defaults
        "logger.hideWelcomeMessage": True,
        "logger.level": "warning",
        "runner.postScriptGC": False,  # with torch loaded, 200 ms after every click
        "runner.magicEnabled": False,
        "client.toolbarMode": "viewer",
        "client.showErrorLinks": False,
        "client.showErrorDetails": "none",  # a traceback names files; the terminal has it
        "theme.base": str(shipped("assets") / "theme.toml"),
    }
    routes, gate = [Route(PLOTLY_ROUTE, _plotly)], Middleware(access.Gate, keys)
    st.App(SCRIPT, lifespan=announce, routes=routes, middleware=[gate]).run(config=settings)


def _prepare() -> None:
    """While the browser fetches its scripts: import what the first page needs, and tidy the workspace."""
    import_module("app.ui.shell").screens.pages()
    import_module("app.workflows.upkeep").clear_drafts()


def _plotly(_request: Any) -> FileResponse:
    return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _free_port(host: str, wanted: int | None) -> int:
    for port in [wanted] if wanted else _PORTS:
        try:
            socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            ).close()
        except OSError as error:
            reason = (
                os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such address"
            )
        else:
            return port
    raise InputError(f"Cannot listen on {host}:{port}: {reason}. Choose another --port or --host.")
