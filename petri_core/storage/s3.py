"""The bucket on MinIO, or on any other server with the S3 API."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.error import InvalidResponseError, S3Error, ServerError

from petri_core.errors import PetriError, UnavailableError
from petri_core.storage.bucket import Entry, MissingObjectError

CONNECTIONS = 32
REFUSALS = {"AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"}


class S3Bucket:
    def __init__(
        self, endpoint: str, name: str, *, access_key: str, secret_key: str, timeout: float
    ) -> None:
        url = urlsplit(endpoint)
        self.name = name
        self.address = f"{endpoint.rstrip('/')}/{name}"
        # The client's own pool waits 300 s for a server that has stopped answering.
        pool = urllib3.PoolManager(
            maxsize=CONNECTIONS,
            timeout=timeout,
            retries=urllib3.Retry(2, backoff_factor=0.2, status_forcelist=[500, 502, 503, 504]),
        )
        self._client = Minio(
            url.netloc,
            access_key=access_key,
            secret_key=secret_key,
            secure=url.scheme == "https",
            http_client=pool,
        )

    def create(self) -> None:
        with self._explained():
            try:
                if not self._client.bucket_exists(self.name):
                    self._client.make_bucket(self.name)
            except S3Error as error:
                if error.code != "BucketAlreadyOwnedByYou":
                    raise

    def entries(self, prefix: str) -> Iterator[Entry]:
        with self._explained():
            for found in self._client.list_objects(self.name, f"{prefix}/", recursive=True):
                if found.object_name and not found.is_dir:
                    yield Entry(found.object_name, found.size or 0, found.etag or "")

    def read(self, key: str) -> bytes:
        with self._explained(key), self._client.get_object(self.name, key) as response:
            return response.read()

    def write(self, key: str, data: bytes) -> None:
        with self._explained():
            self._client.put_object(self.name, key, io.BytesIO(data), len(data))

    def delete(self, key: str) -> None:
        with self._explained():
            self._client.remove_object(self.name, key)

    @contextmanager
    def _explained(self, key: str = "") -> Iterator[None]:
        try:
            yield
        except S3Error as error:
            if error.code == "NoSuchKey":
                raise MissingObjectError(key) from None
            remedy = " Check PETRI_S3_ACCESS_KEY and PETRI_S3_SECRET_KEY."
            raise PetriError(
                f"The bucket {self.address} answered: {error.message}"
                f"{remedy if error.code in REFUSALS else ''}"
            ) from None
        except (urllib3.exceptions.HTTPError, ServerError, InvalidResponseError) as error:
            raise UnavailableError(
                f"The bucket {self.address} does not answer. Check that MinIO is running, and "
                "that PETRI_S3_ENDPOINT has its API port and the right one of http:// and https://."
            ) from error
