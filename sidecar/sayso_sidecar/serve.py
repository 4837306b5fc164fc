"""Puts a sidecar together, runs it until it is told to stop, and takes it apart in order."""

import asyncio
import logging
import signal
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from sayso_sidecar import datadir
from sayso_sidecar.auth import Authenticator, local_admin_token
from sayso_sidecar.errors import UserError
from sayso_sidecar.gate.reloading import PolicyFile
from sayso_sidecar.gate.upkeep import every, open_gate, running
from sayso_sidecar.policy import Policy, read_policy
from sayso_sidecar.rpc.address import Address
from sayso_sidecar.rpc.server import serving
from sayso_sidecar.telemetry import Tracer
from sayso_sidecar.web.site import Site, origin

log = logging.getLogger(__name__)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    policy: Path
    listen: str
    database_url: str | None
    data_dir: Path | None
    identities: Path | None
    pool_size: int
    http: str | None
    public_url: str | None
    trace_url: str | None
    oidc: Path | None


@dataclass(frozen=True, slots=True, kw_only=True)
class _Parts:
    policy: Policy
    policy_file: PolicyFile
    address: Address
    public_url: str  # with no slash at its end; empty if there is none
    site: Site | None
    authenticator: Authenticator
    tracer: Tracer
    database_url: str
    data_dir: Path | None


def run(settings: Settings) -> None:
    # Until the event loop takes over, a stop must still unwind, or Postgres would be left running.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        asyncio.run(_serve(settings, _prepare(settings, stack)))
    log.info("Stopped.")


def _prepare(settings: Settings, stack: ExitStack) -> _Parts:
    """Checks what the user typed before anything is created or started."""
    policy_file = PolicyFile(settings.policy)
    policy = read_policy(settings.policy)
    address = Address.parse(settings.listen)
    if not settings.identities and not address.is_local:
        raise UserError(
            f"{address} can be reached from other machines, so callers need tokens. "
            "Add --identities FILE, or listen on 127.0.0.1 or unix:PATH."
        )
    public_url = origin(settings.public_url)
    site = Site.parse(settings.http, public_url, settings.trace_url, local=not settings.identities)
    if settings.oidc and site and not public_url:
        raise UserError("--oidc needs --public-url, to which the provider sends people back.")
    authenticator = _read_identities(settings)
    address.require_free()
    tracer = stack.enter_context(closing(Tracer.from_environment()))

    data_dir, database_url = settings.data_dir, settings.database_url
    if data_dir or not (authenticator and database_url):
        data_dir = datadir.prepare(data_dir)
        authenticator = authenticator or Authenticator.local(local_admin_token(data_dir))
        if not database_url:
            from sayso_sidecar.store.embedded import embedded_postgres

            log.info("No --database-url, so starting an embedded Postgres in %s.", data_dir)
            database_url = stack.enter_context(embedded_postgres(data_dir))
    assert authenticator and database_url
    return _Parts(
        policy=policy,
        policy_file=policy_file,
        address=address,
        public_url=public_url,
        site=site,
        authenticator=authenticator,
        tracer=tracer,
        database_url=database_url,
        data_dir=data_dir,
    )


def _read_identities(settings: Settings) -> Authenticator | None:
    if not settings.oidc:
        return Authenticator.from_file(settings.identities) if settings.identities else None
    if not settings.identities:
        raise UserError("--oidc signs in people. Add --identities FILE for the agents' tokens.")
    from sayso_sidecar.auth.oidc import OidcAuthenticator

    return OidcAuthenticator.from_files(settings.identities, settings.oidc)


def _provider_keys(
    settings: Settings, authenticator: Authenticator
) -> AbstractAsyncContextManager[None]:
    if not settings.oidc:
        return nullcontext()
    from sayso_sidecar.auth.oidc import OidcAuthenticator

    assert isinstance(authenticator, OidcAuthenticator)
    return running(authenticator.provider.keep_keys_fresh())


async def _serve(settings: Settings, parts: _Parts) -> None:
    stop = asyncio.Event()
    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async def reload_identities() -> None:
        parts.authenticator.reload_if_changed()

    policy = parts.policy
    async with (
        open_gate(
            parts.database_url, settings.pool_size, policy, parts.policy_file, parts.tracer
        ) as gate,
        running(every(1, reload_identities)),
        _provider_keys(settings, parts.authenticator),
        serving(gate, parts.authenticator, parts.address) as address,
        AsyncExitStack() as extras,
    ):
        if parts.site:
            from sayso_sidecar.web.server import serving_inbox  # costs memory only when served

            await extras.enter_async_context(serving_inbox(gate, parts.authenticator, parts.site))
        if parts.data_dir:
            extras.enter_context(datadir.announce(parts.data_dir, str(address)))
        log.info("Policy %s (%.12s), listening on %s", policy.name, policy.version, address)
        await stop.wait()
