"""MinIO's bucket and accounts. Doing it again sets the passwords and the rights again."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import urllib3
from minio import Minio, MinioAdmin
from minio.commonconfig import ENABLED, Filter
from minio.credentials.providers import StaticProvider
from minio.error import MinioAdminException, MinioException, S3Error
from minio.lifecycleconfig import Expiration, LifecycleConfig, NoncurrentVersionExpiration, Rule
from minio.versioningconfig import VersioningConfig

from petri_core.errors import PetriError, UnavailableError
from petri_core.intake.keys import AREAS
from petri_core.settings import Settings

ROOT_USER = "admin"
STAFF = "staff"
STAFF_FOLDERS = (*AREAS, "reports")
# Rule, folder, and the days for which an old version stays. A checkpoint is up to 800 MB an epoch.
EXPIRY = {
    "petri-checkpoint-versions": ("system/checkpoints/", 1),
    "petri-system-versions": ("system/", 7),
}

WRITING = ["s3:PutObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"]

Statement = dict[str, Any]


def set_up_bucket(settings: Settings, *, admin_password: str, staff_password: str) -> None:
    """The workers' account is the one in the settings."""
    if settings.s3_access_key in (ROOT_USER, STAFF):
        raise PetriError("PETRI_S3_ACCESS_KEY must name an account for the workers alone.")
    url, bucket = urlsplit(settings.s3_endpoint), settings.s3_bucket
    connection: dict[str, Any] = {
        "endpoint": url.netloc,
        "secure": url.scheme == "https",
        "credentials": StaticProvider(ROOT_USER, admin_password),
        "http_client": urllib3.PoolManager(timeout=settings.service_timeout, retries=2),
    }
    client, admin = Minio(**connection), MinioAdmin(**connection)
    worker_password = settings.s3_secret_key.get_secret_value()
    with _explained(settings.s3_endpoint):
        if not client.bucket_exists(bucket):
            # Nothing is ever locked. Without the option, whoever may delete a file may also
            # force the delete, which erases every version of it, and no policy can forbid that.
            client.make_bucket(bucket, object_lock=True)
        client.set_bucket_versioning(bucket, VersioningConfig(ENABLED))
        _expire_our_old_versions(client, bucket)
        _show_folders(client, bucket)
        for user, password, statements in (
            (settings.s3_access_key, worker_password, _worker_rights(bucket)),
            (STAFF, staff_password, _staff_rights(bucket)),
        ):
            policy = {"Version": "2012-10-17", "Statement": [*statements, *_never(bucket)]}
            admin.policy_add(f"{bucket}-{user}", policy=policy)
            admin.user_add(user, password)
            admin.policy_set(f"{bucket}-{user}", user=user)


def _expire_our_old_versions(client: Minio, bucket: str) -> None:
    """What staff overwrite or delete can always be had back. An admin's own rules stay."""
    ours = [
        Rule(
            status=ENABLED,
            rule_id=name,
            rule_filter=Filter(prefix=folder),
            noncurrent_version_expiration=NoncurrentVersionExpiration(days),
            expiration=Expiration(expired_object_delete_marker=True),
        )
        for name, (folder, days) in EXPIRY.items()
    ]
    present = client.get_bucket_lifecycle(bucket)
    others = [rule for rule in present.rules if rule.rule_id not in EXPIRY] if present else []
    client.set_bucket_lifecycle(bucket, LifecycleConfig([*others, *ours]))


def _show_folders(client: Minio, bucket: str) -> None:
    """The console shows no folder that has nothing in it, and staff could not open one."""
    for folder in STAFF_FOLDERS:
        try:
            client.stat_object(bucket, f"{folder}/")
        except S3Error:
            client.put_object(bucket, f"{folder}/", io.BytesIO(), 0)


def _worker_rights(bucket: str) -> list[Statement]:
    """`petri add` and `petri restore` write in the upload areas. Nothing of ours deletes there."""
    return [
        _allow(["s3:GetBucketLocation", "s3:GetBucketVersioning", "s3:ListBucket"], [bucket]),
        _allow(["s3:GetObject", *WRITING], [f"{bucket}/*"]),
        _allow(["s3:DeleteObject"], _below(bucket, ["system", "reports"])),
    ]


def _staff_rights(bucket: str) -> list[Statement]:
    # Without the delimiter, listing the top would list system/ too.
    top = {"StringEquals": {"s3:prefix": [""], "s3:delimiter": ["/"]}}
    inside = {"StringLike": {"s3:prefix": [f"{folder}/*" for folder in STAFF_FOLDERS]}}
    return [
        _allow(["s3:GetBucketLocation", "s3:GetBucketVersioning"], [bucket]),
        _allow(["s3:ListBucket"], [bucket]) | {"Condition": top},
        _allow(["s3:ListBucket"], [bucket]) | {"Condition": inside},
        _allow(["s3:GetObject"], _below(bucket, STAFF_FOLDERS)),
        _allow([*WRITING, "s3:DeleteObject"], _below(bucket, AREAS)),
    ]


def _never(bucket: str) -> list[Statement]:
    """MinIO allows these unless they are denied: erasing an old version, changing one's own
    password, and making keys that would outlive a change of it."""
    return [
        _allow(["s3:DeleteObjectVersion"], [f"{bucket}/*"]) | {"Effect": "Deny"},
        {"Effect": "Deny", "Action": ["admin:CreateUser", "admin:CreateServiceAccount"]},
    ]


def _allow(actions: list[str], paths: list[str]) -> Statement:
    return {"Effect": "Allow", "Action": actions, "Resource": [f"arn:aws:s3:::{p}" for p in paths]}


def _below(bucket: str, folders: Iterable[str]) -> list[str]:
    return [f"{bucket}/{folder}/*" for folder in folders]


@contextmanager
def _explained(endpoint: str) -> Iterator[None]:
    try:
        yield
    except S3Error as error:
        raise PetriError(
            f"MinIO at {endpoint} refused the set-up ({error.code}). "
            f"Check that ADMIN_S3_PASSWORD is the password of its root user, `{ROOT_USER}`."
        ) from None
    except MinioAdminException:
        raise PetriError(
            f"MinIO at {endpoint} refused an account. "
            "Check that STAFF_PASSWORD and PETRI_S3_SECRET_KEY have 8 to 40 characters."
        ) from None
    except (urllib3.exceptions.HTTPError, MinioException):
        raise UnavailableError(
            f"MinIO at {endpoint} does not answer. Check that it is running."
        ) from None
