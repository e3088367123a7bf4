"""List and download the files below a URL through fsspec. An unchanged file costs one listing entry."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from nightaudit.errors import is_transient
from nightaudit.parsing.file_checks import check_file_size
from nightaudit.sources.hive_partitions import add_partition_columns
from nightaudit.sources.inbox import ListingEntry
from nightaudit.sources.listing import is_ignored
from nightaudit.sources.source import Source, SourceError
from nightaudit.sources.timeout import iter_with_timeout

_BLOCK_BYTES = 2**24
_BUCKET_PROTOCOLS = {"s3", "gs", "abfs"}
"""Stores with a flat key space, which one request lists recursively."""
_EXTRAS = {"s3": "s3", "s3a": "s3", "sftp": "sftp", "ssh": "sftp"}
_TIME_KEYS = ("LastModified", "last_modified", "updated", "mtime", "modify", "created")
_VERSION_KEYS = ("ETag", "etag", "generation", *_TIME_KEYS)

Entry = dict[str, Any]


@dataclass(frozen=True)
class ObjectStore:
    source: Source
    filesystem: AbstractFileSystem
    root: str
    entries: list[Entry]

    def list_entries(self, directory: Path) -> list[ListingEntry]:
        """Return the source's files by name. Each downloads to its own subdirectory of `directory`."""
        listing = []
        for index, entry in enumerate(self.entries):
            relative_path = (
                entry["name"].removeprefix(self.root).lstrip("/") or entry["name"].rpartition("/")[2]
            )
            # The query string of a signed URL is a secret.
            relative_path = PurePosixPath(
                relative_path.partition("?")[0] if "://" in entry["name"] else relative_path
            )
            if not _is_ignored_object(relative_path) and self.source.settings.matches_file(
                relative_path.name
            ):
                fetch = partial(self._download, entry, relative_path, directory / str(index))
                listing.append(
                    ListingEntry(
                        f"{self.source.name_prefix}/{relative_path}",
                        _compute_signature(entry),
                        _get_modified_time(entry),
                        fetch,
                    )
                )
        return sorted(listing, key=lambda file: file.name)

    def _download(self, entry: Entry, relative_path: PurePosixPath, directory: Path) -> Path:
        check_file_size(entry.get("size") or 0)
        directory.mkdir()
        path = directory / self.source.make_local_name(relative_path.name)
        with path.open("wb") as file:
            file.writelines(
                iter_with_timeout(self.source, self._iter_blocks(entry["name"]), connecting=False)
            )
        add_partition_columns(path, relative_path.parent.parts, self.source)
        return path

    def _iter_blocks(self, name: str) -> Generator[bytes]:
        try:
            with self.filesystem.open(name, "rb") as file:
                yield from iter(partial(file.read, _BLOCK_BYTES), b"")
        except Exception as error:
            raise _translate_error(self.source, error) from None


def open_store(source: Source) -> ObjectStore:
    (filesystem, root), *listings = iter_with_timeout(source, _stream_listing(source))
    return ObjectStore(source, filesystem, root, [entry for listing in listings for entry in listing])


def _stream_listing(source: Source) -> Generator[Any]:
    """Yield the filesystem and root path once the store responds, and then lists of entries."""
    address = source.address
    address = address if "://" in address else str(source.root / Path(address).expanduser())
    try:
        filesystem, root = url_to_fs(
            address, skip_instance_cache=True, **_build_storage_options(source, address)
        )
        protocols = [filesystem.protocol] if isinstance(filesystem.protocol, str) else filesystem.protocol
        if _BUCKET_PROTOCOLS.isdisjoint(protocols):
            entry = filesystem.info(root)
            yield filesystem, root
            yield from _walk_directory(filesystem, root) if entry["type"] == "directory" else [[entry]]
        else:
            with suppress(PermissionError):  # The credentials may cover only a prefix of the bucket.
                filesystem.info(root.partition("/")[0])
            yield filesystem, root
            # Web consoles represent a directory as an empty object whose key ends in a slash.
            yield [
                info for name, info in filesystem.find(root, detail=True).items() if not name.endswith("/")
            ]
    except ImportError as error:
        raise source.make_driver_error(error, _EXTRAS.get(address.partition("://")[0])) from None
    except SourceError:
        raise
    except Exception as error:
        raise _translate_error(source, error) from None


def _build_storage_options(source: Source, address: str) -> dict[str, Any]:
    if not address.startswith(("sftp://", "ssh://")):
        return {"use_listings_cache": False}
    # SFTP has no listings cache, and would pass that option to a client that rejects it.
    from nightaudit.sources.known_hosts import KnownHostsPolicy

    return {"host_key_policy": KnownHostsPolicy(source)}


def _walk_directory(filesystem: AbstractFileSystem, directory: str) -> Iterator[list[Entry]]:
    """Yield the files of each directory. `filesystem.find` would skip unreadable directories silently."""
    listing = filesystem.ls(directory, detail=True)
    entries = [
        _resolve_link(filesystem, entry) for entry in listing if entry["name"].rstrip("/") != directory
    ]
    yield [entry for entry in entries if entry["type"] != "directory"]
    for name in (entry["name"].rstrip("/") for entry in entries if entry["type"] == "directory"):
        if not is_ignored(PurePosixPath(name)):
            yield from _walk_directory(filesystem, name)


def _resolve_link(filesystem: AbstractFileSystem, entry: Entry) -> Entry:
    """Replace a symlink's entry with its target's. A broken link is left for the download to report."""
    if entry.get("islink") or entry["type"] == "link":
        with suppress(OSError):
            return filesystem.info(entry["name"])
    return entry


def _translate_error(source: Source, error: Exception) -> SourceError:
    """Convert `error` to a `SourceError`.

    fsspec raises `OSError` for requests that the store denies. Network errors have client-specific types.
    """
    setting = source.describe_setting("url")
    if isinstance(error, FileNotFoundError):
        return source.make_error("it does not exist", f"Check {setting}.", error)
    if isinstance(error, ValueError):
        return source.make_error("its address is invalid", f"Check {setting}.", error)
    if isinstance(error, OSError) and not is_transient(error):
        return source.make_error(
            "the store denied the request", f"Check the credentials and permissions for {setting}.", error
        )
    return source.make_connection_error(error)


def _is_ignored_object(path: PurePosixPath) -> bool:
    """Return whether `path` is ignored or is a Spark or Hadoop marker: _SUCCESS, _temporary/, x_$folder$."""
    candidates = [*path.parent.parts, *([] if path.suffix else [path.name])]
    is_marker = any(part.startswith("_") and "=" not in part for part in candidates)
    return is_marker or path.name.endswith("$folder$") or any(map(is_ignored, map(PurePosixPath, path.parts)))


def _compute_signature(entry: Entry) -> str:
    """Return a string that changes with the file, or "" if the listing has no version or time."""
    versions = [entry[key] for key in _VERSION_KEYS if entry.get(key)]
    return " ".join(map(str, [entry.get("size"), *versions])) if versions else ""


def _get_modified_time(entry: Entry) -> float:
    times = (entry[key] for key in _TIME_KEYS if isinstance(entry.get(key), datetime | int | float))
    return time.timestamp() if isinstance(time := next(times, 0), datetime) else time
