"""The store beside a backend that is a bucket. It reads the URL and finds credentials as the engine does."""

import json
import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from typing import IO, Any
from urllib.parse import parse_qsl, urlsplit

from obstore import store as obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from skyiac.state.objects import ObjectStore, StoreError, Versioned

_CLIENT = {"connect_timeout": "5s", "timeout": "120s"}
_RETRIES = {
    "max_retries": 3,
    "retry_timeout": timedelta(seconds=15),
    "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=2), "base": 2},
}
_CREDENTIALS_LAST = timedelta(minutes=10)
"""The clouds' libraries renew credentials by themselves, so they are only asked again."""
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/devstorage.read_write"

Options = dict[str, Any]


class BucketStore(ObjectStore):
    def __init__(self, url: str, below: str) -> None:
        self._url = urlsplit(url)
        self._prefix = "/".join(part for part in (*self._url.path.split("/"), below) if part)
        self._client: Any = None
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return f"{self._url.scheme}://{self._url.netloc}/{self._prefix}"

    def put(self, key: str, content: IO[bytes]) -> None:
        content.seek(0)
        with self._connected("write to") as client:
            client.put(key, content, max_concurrency=4)

    def get(self, key: str, start: int = 0, size: int | None = None) -> bytes | None:
        with self._connected("read") as client, suppress(FileNotFoundError):
            if size is not None:
                return bytes(client.get_range(key, start=start, length=size))
            return bytes(client.get(key).bytes())[start:]
        return None

    def get_versioned(self, key: str) -> Versioned | None:
        with self._connected("read") as client, suppress(FileNotFoundError):
            found = client.get(key)
            # S3 and Azure compare the first, and GCS the second.
            version = {name: found.meta[name] for name in ("e_tag", "version") if found.meta[name]}
            return Versioned(bytes(found.bytes()), version)
        return None

    def put_if_unchanged(self, key: str, content: bytes, seen: Versioned | None) -> bool:
        with self._connected("write to") as client, suppress(AlreadyExistsError, PreconditionError):
            client.put(key, content, mode=seen.version if seen else "create")
            return True
        return False

    def names(self, folder: str) -> list[str]:
        return list(self.sizes(folder))

    def sizes(self, folder: str) -> dict[str, int]:
        with self._connected("list") as client:
            return {each["path"].rpartition("/")[2]: each["size"] for each in client.list(folder).collect()}

    def walk(self, folder: str) -> list[str]:
        with self._connected("list") as client:
            return [each["path"] for each in client.list(folder).collect()]

    def tags(self, folder: str, depth: int = 1) -> dict[str, str]:
        """Returns a text for each object in `folder`, by name, which differs after the object has changed.

        A name is the last `depth` parts of its path.
        """
        with self._connected("list") as client:
            listed = client.list(folder).collect()
        return {
            "/".join(each["path"].split("/")[-depth:]): f"{each['e_tag']} {each['last_modified']}" for each in listed
        }

    def delete(self, key: str) -> None:
        with self._connected("delete from") as client, suppress(FileNotFoundError):
            client.delete(key)

    @contextmanager
    def _connected(self, action: str) -> Iterator[Any]:
        try:
            with self._lock:
                self._client = self._client or self._connect()
            yield self._client
        except (BaseError, OSError, ValueError) as error:
            # The rest is a dump for debugging, and a query can hold a token.
            raise StoreError(self, action, re.sub(r"\?\S+", "", str(error).partition("\n")[0])) from None

    def _connect(self) -> Any:
        query = dict(parse_qsl(self._url.query))
        kinds: dict[str, Any] = {
            "s3": (obstore.S3Store, _s3_options),
            "gs": (obstore.GCSStore, _google_options),
            "azblob": (obstore.AzureStore, azure_options),
        }
        kind, options_for = kinds[self._url.scheme]
        options = options_for(query, os.environ)
        client = _CLIENT | {"allow_http": options.get("endpoint", options.get("base_url", "")).startswith("http://")}
        if bundle := self._url.scheme == "s3" and os.environ.get("AWS_CA_BUNDLE"):
            with open(bundle, "rb") as file:
                client["root_certificate"] = file.read()
        prefix = self._prefix or None
        return kind(self._url.netloc, prefix=prefix, client_options=client, retry_config=_RETRIES, **options)


def s3_address(query: Mapping[str, str]) -> Options:
    """Returns what a backend's URL says of the server. The engine's two AWS libraries spell that differently."""
    options: Options = {}
    if endpoint := query.get("endpoint"):
        is_plain = any(_is_set(query, name) for name in ("disableSSL", "disable_https"))
        options["endpoint"] = endpoint if "://" in endpoint else f"{'http' if is_plain else 'https'}://{endpoint}"
    names = {"region": "region", "ssetype": "server_side_encryption", "kmskeyid": "sse_kms_key_id"}
    return options | {ours: query[theirs] for theirs, ours in names.items() if query.get(theirs)}


def _s3_options(query: Mapping[str, str], env: Mapping[str, str]) -> Options:
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise ValueError(str(error)) from None

    def current() -> Options:
        with explained():
            keys = credentials.get_frozen_credentials()
        found = {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key, "token": keys.token}
        return found | {"expires_at": datetime.now(timezone.utc) + _CREDENTIALS_LAST}

    with explained():
        session = Session(profile=query.get("profile"))
        if (credentials := session.get_credentials()) is None:
            raise ValueError("this machine has no credentials for AWS")
        profile = session.get_scoped_config()
    usual = {
        "region": env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or profile.get("region"),
        "endpoint": env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL") or profile.get("endpoint_url"),
    }
    current()  # Here a failure keeps its message.
    return (
        {name: value for name, value in usual.items() if value} | s3_address(query) | {"credential_provider": current}
    )


def _google_options(query: Mapping[str, str], env: Mapping[str, str]) -> Options:
    import google.auth
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request

    if host := env.get("STORAGE_EMULATOR_HOST"):
        # Any token will do. With none, the library would ask a VM's metadata server for one before each write.
        return {"base_url": host if "://" in host else f"http://{host}"} | _with_token("none")
    if (token := env.get("GOOGLE_OAUTH_ACCESS_TOKEN")) and not env.get("GOOGLE_CREDENTIALS"):
        return _with_token(token.strip())

    def current() -> Options:
        if not credentials.valid:
            credentials.refresh(Request())
        return {"token": credentials.token, "expires_at": credentials.expiry.replace(tzinfo=timezone.utc)}

    library: Any = google.auth
    try:
        if not (key := env.get("GOOGLE_CREDENTIALS", "").strip()):
            credentials, _ = library.default(scopes=[_GOOGLE_SCOPE])
        elif key.startswith("{"):
            credentials, _ = library.load_credentials_from_dict(json.loads(key), scopes=[_GOOGLE_SCOPE])
        else:
            credentials, _ = library.load_credentials_from_file(os.path.expanduser(key), scopes=[_GOOGLE_SCOPE])
        current()
    except GoogleAuthError as error:  # Its text can quote the variable, which may be the key itself.
        raise ValueError(f"this machine's Google credentials do not work ({type(error).__name__})") from None
    return {"credential_provider": current}


def _with_token(token: str) -> Options:
    return {"credential_provider": lambda: {"token": token, "expires_at": None}}


def azure_options(query: Mapping[str, str], env: Mapping[str, str]) -> Options:
    text = env.get("AZURE_STORAGE_CONNECTION_STRING") or env.get("AZURE_STORAGEBLOB_CONNECTIONSTRING") or ""
    connection = dict(part.split("=", 1) for part in text.split(";") if "=" in part)
    account = query.get("storage_account") or env.get("AZURE_STORAGE_ACCOUNT") or connection.get("AccountName")
    if not account:
        raise ValueError("neither `storage_account` in its URL nor AZURE_STORAGE_ACCOUNT is set")
    options: Options = {"account_name": account}
    if domain := query.get("domain") or env.get("AZURE_STORAGE_DOMAIN"):
        protocol = query.get("protocol") or env.get("AZURE_STORAGE_PROTOCOL") or "https"
        is_named = _is_set(query, "localemu") or _is_set(env, "AZURE_STORAGE_IS_LOCAL_EMULATOR")
        is_emulator = is_named or domain.startswith(("127.0.0.1", "localhost"))
        options["endpoint"] = f"{protocol}://{domain}/{account}" if is_emulator else f"{protocol}://{account}.{domain}"
    if key := env.get("AZURE_STORAGE_KEY"):
        return options | {"account_key": key}
    if token := env.get("AZURE_STORAGE_SAS_TOKEN"):
        return options | {"sas_key": token}
    if connection:
        return {"account_name": account} | _from_connection_string(connection, account)
    # The library reads a service principal's or a workload's variables itself, and else uses the VM's identity.
    has_cli = shutil.which("az", path=env.get("PATH", "")) is not None
    return options | {"use_azure_cli": has_cli and "AZURE_CLIENT_ID" not in env}


def _from_connection_string(parts: Mapping[str, str], account: str) -> Options:
    protocol, suffix = parts.get("DefaultEndpointsProtocol", "https"), parts.get("EndpointSuffix", "core.windows.net")
    endpoint = parts.get("BlobEndpoint") or f"{protocol}://{parts.get('AccountName', account)}.blob.{suffix}"
    names = {"AccountName": "account_name", "AccountKey": "account_key", "SharedAccessSignature": "sas_key"}
    return {"endpoint": endpoint.rstrip("/")} | {
        ours: parts[theirs] for theirs, ours in names.items() if theirs in parts
    }


def _is_set(query: Mapping[str, str], name: str) -> bool:
    return query.get(name, "").lower() in ("1", "t", "true")
