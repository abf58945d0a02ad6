"""What a bucket keeps of files that were replaced or deleted, and of uploads that were cut off."""

from collections.abc import Iterator
from typing import Any


def _old_versions(fs: Any, bucket: str, prefix: str) -> Iterator[dict[str, str]]:
    start: dict[str, str] = {}
    while True:
        page = fs.call_s3("list_object_versions", Bucket=bucket, Prefix=prefix, **start)
        old = (version for version in page.get("Versions", ()) if not version["IsLatest"])
        yield from ({"Key": version["Key"], "VersionId": version["VersionId"]} for version in old)
        if not page.get("IsTruncated"):
            return
        start = {"KeyMarker": page["NextKeyMarker"], "VersionIdMarker": page["NextVersionIdMarker"]}


def purge(folder: Any) -> bool:
    """Deletes all of that under a folder in a bucket. Returns whether the credentials allowed it."""
    fs, (bucket, _, key) = folder.fs, folder.path.strip("/").partition("/")
    try:
        if fs.call_s3("get_bucket_versioning", Bucket=bucket).get("Status"):
            for version in list(_old_versions(fs, bucket, f"{key}/")):
                fs.call_s3("delete_object", Bucket=bucket, **version)
        while uploads := fs.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=f"{key}/").get("Uploads"):
            for upload in uploads:
                fs.call_s3(
                    "abort_multipart_upload", Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"]
                )
    except PermissionError:
        return False
    return True
