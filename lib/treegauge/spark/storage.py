"""The only module that lists, moves and deletes files, local or remote."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
from pyarrow import fs

from treegauge.errors import UserError
from treegauge.redaction import redact, split_parameters

WORK = "treegauge-work-"
"""How the name of a work folder starts."""
CLOSED = (
    "The result was closed, or its work folder was otherwise removed. Use a result before close() or the end of its "
    "`with` block, or keep what you need with `output`, save_model=True and save_predictions=True."
)
# S3 copies no more in one request, and a move there is a copy.
MOST_COPIED_BYTES = 5_000_000_000


@dataclass(frozen=True)
class Place:
    """A file or folder, which need not exist. It can be sent to executors."""

    uri: str
    path: str
    system: fs.FileSystem = field(repr=False, compare=False)
    mode: int | None = field(default=None, compare=False)
    """The permissions of the local folders that are made here and below."""

    def __truediv__(self, name: str) -> Place:
        return Place(f"{self.uri.rstrip('/')}/{name}", f"{self.path.rstrip('/')}/{name}", self.system, self.mode)

    def __str__(self) -> str:
        return self.path if self.is_local else redact(self.uri)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Place:
        return Place(self.uri.rpartition("/")[0], self.path.rpartition("/")[0] or "/", self.system)

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    def info(self) -> fs.FileInfo:
        return self.system.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def size(self) -> int | None:
        """None unless it is a file."""
        info = self.info()
        return int(info.size) if info.is_file else None

    def with_mode(self, mode: int) -> Place:
        return replace(self, mode=mode)

    def is_folder(self) -> bool:
        return bool(self.info().type == fs.FileType.Directory)

    def is_writable_folder(self) -> bool:
        """A remote folder is assumed writable, since only a write could tell."""
        return self.is_folder() and (not self.is_local or os.access(self.path, os.W_OK))

    def children(self) -> list[Place]:
        """What the folder holds, by name; nothing if there is no such folder."""
        found = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / name for name in sorted(item.base_name for item in found)]

    def files_below(self) -> list[tuple[Place, int]]:
        """Every file in the folder and its subfolders, by path, with its size."""
        found = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=True))
        files = sorted((item.path.removeprefix(self.path).lstrip("/"), item.size) for item in found if item.is_file)
        return [(self / path, size) for path, size in files]

    def make_folder(self) -> None:
        # S3 needs no folders, and to make one Arrow asks for the bucket, which a role limited to a prefix may not.
        if self.system.type_name == "s3":
            return
        # Another run may remove an empty parent just as this one is made.
        for _ in range(3):
            with suppress(FileNotFoundError):
                self.system.create_dir(self.path)
                break
        else:
            self.system.create_dir(self.path)
        if self.mode is not None and self.is_local:
            # A mounted object store has no permissions to set.
            with suppress(OSError):
                os.chmod(self.path, self.mode | os.stat(self.path).st_mode & stat.S_ISGID)

    def open(self) -> pa.NativeFile:
        try:
            return self.system.open_input_file(self.path)
        except FileNotFoundError:
            # A model or a DataFrame may outlast the result that it came from.
            work = re.match(rf".*/{WORK}[^/]*", self.path)
            if work and self.name != "probe" and self.system.get_file_info(work[0]).type == fs.FileType.NotFound:
                raise UserError(CLOSED) from None
            raise

    def create(self) -> pa.NativeFile:
        """Start a file in a folder that exists. Tasks thus cannot bring back a folder that was cleared."""
        return self.system.open_output_stream(self.path, compression=None)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return bytes(file.read())

    def write_bytes(self, content: bytes) -> None:
        with self.create() as file:
            file.write(content)

    def move_to(self, target: Place) -> None:
        """Move a file within its store."""
        target.parent.make_folder()
        if self.system.type_name == "s3" and (self.size() or 0) > MOST_COPIED_BYTES:
            try:
                with self.open() as source, target.create() as copy:
                    shutil.copyfileobj(source, copy, 16 << 20)
            except BaseException:
                # Closing completes an upload, even one that broke off.
                target.delete()
                raise
        else:
            try:
                self.system.move(self.path, target.path)
                return
            except NotImplementedError:
                # Azure without a hierarchical namespace.
                self.system.copy_file(self.path, target.path)
        self.system.delete_file(self.path)

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            if self.is_folder():
                self.system.delete_dir(self.path)
            elif self.exists():
                self.system.delete_file(self.path)

    def delete_if_empty(self) -> None:
        """Never takes a file with it, even one that another run writes at this moment."""
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.path)


def for_each[Item, Answer](store: Place, work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """On an object store nearly all the time is spent waiting, so several are done at once."""
    if store.is_local or len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(work, items))


def is_remote(location: str) -> bool:
    return re.match(r"(?!file:)[A-Za-z][A-Za-z0-9+.-]+:/", location) is not None


def locate(location: str) -> Place:
    """The place that a path or URI names."""
    if not location.strip():
        raise UserError("A path is empty. Give a folder, file or URI.")
    if not is_remote(location):
        path = os.path.abspath(os.path.expanduser(re.sub(r"^file:(//|(?=/))", "", location)))
        return Place(f"file://{path}", path, fs.LocalFileSystem())
    address, parameters = split_parameters(location)
    try:
        # Any other ? is a wildcard.
        system, path = fs.FileSystem.from_uri(re.sub(r"^s3[an]://", "s3://", address).replace("?", "%3F") + parameters)
    except (pa.ArrowException, OSError) as error:
        if "Unrecognized filesystem" in str(error):
            raise UserError(
                f"Cannot reach {redact(location)}: Arrow, which writes treegauge's files, has no "
                f"{location.partition(':')[0]}: store. Use s3://, gs://, abfss://, hdfs:// or a mounted path."
            ) from None
        raise UserError(redact(f"Cannot reach {location}: {error}")) from None
    return Place(address.rstrip("/"), path.rstrip("/"), system)
