"""The system calls with which a process gives up rights for good: Landlock, seccomp, capabilities.

Only the standard library may be imported here, since `launcher` runs with nothing else.
"""

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Iterable, Sequence
from enum import IntFlag


class Access(IntFlag):
    """`LANDLOCK_ACCESS_FS_*`"""

    EXECUTE = 1 << 0
    WRITE_FILE = 1 << 1
    READ_FILE = 1 << 2
    READ_DIR = 1 << 3
    REMOVE_DIR = 1 << 4
    REMOVE_FILE = 1 << 5
    MAKE_CHAR = 1 << 6
    MAKE_DIR = 1 << 7
    MAKE_REG = 1 << 8
    MAKE_SOCK = 1 << 9
    MAKE_FIFO = 1 << 10
    MAKE_BLOCK = 1 << 11
    MAKE_SYM = 1 << 12
    REFER = 1 << 13
    TRUNCATE = 1 << 14
    RESOLVE_UNIX = 1 << 16


SCOPES_ABI = 6  # signals and abstract sockets stay inside the sandbox
UNIX_SOCKETS_ABI = 9  # a socket in the file system is refused like any other file
_ALL = Access(sum(Access))
OWN = _ALL & ~(Access.MAKE_CHAR | Access.MAKE_BLOCK)
_OF_FILES = Access.EXECUTE | Access.WRITE_FILE | Access.READ_FILE | Access.TRUNCATE

# For each machine: its `AUDIT_ARCH_*`; the numbers of `socket` and `connect`; and those of
# `add_key`, `request_key`, `keyctl` and `open_by_handle_at`, which are always refused.
MACHINES = {
    "x86_64": (0xC000003E, 41, 42, (248, 249, 250, 304)),
    "aarch64": (0xC00000B7, 198, 203, (217, 218, 219, 265)),
}
_IO_URING_SETUP, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 425, 444, 445, 446
_SET_SECUREBITS, _SET_SECCOMP, _SUBREAPER, _NO_NEW_PRIVILEGES, _AMBIENT = 28, 22, 36, 38, 47
_CAP_DAC_READ_SEARCH = 2
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06  # classic BPF
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32_CALLS = 0x40000000


def _call(function: str, *arguments: int | bytes | None) -> int:
    passed = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*passed)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def _prctl(option: int, first: int, second: int | bytes = 0) -> None:
    _call("prctl", option, first, second, 0, 0)


def landlock_abi() -> int:
    """0 if the kernel has no Landlock, has it switched off, or a filter refuses it."""
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def adopt_orphans() -> None:
    _prctl(_SUBREAPER, 1)


def drop_privileges(user: int | None, groups: Sequence[int]) -> None:
    """With a `user`, root becomes it, and keeps only the right to read what Landlock shows.

    Without that right a Python under /root could not start.
    """
    if user is not None:
        _prctl(_SET_SECUREBITS, 1 << 2)  # SECBIT_NO_SETUID_FIXUP
        os.setgroups(groups)
        os.setresgid(user, user, user)
        os.setresuid(user, user, user)
    kept = 0 if user is None else _permitted() & 1 << _CAP_DAC_READ_SEARCH
    _call("capset", struct.pack("Ii", 0x20080522, 0), struct.pack("6I", kept, kept, kept, 0, 0, 0))
    if kept:
        _prctl(_AMBIENT, 2, _CAP_DAC_READ_SEARCH)  # raised, so that it outlasts `exec`
    _prctl(_NO_NEW_PRIVILEGES, 1)


def _permitted() -> int:
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1], 16) for line in lines if line.startswith("CapPrm:"))


def restrict_files(grants: Iterable[tuple[str, int]], abi: int) -> None:
    handled = _ALL if abi >= UNIX_SOCKETS_ABI else _ALL & ~Access.RESOLVE_UNIX
    attributes = struct.pack("3Q", handled, 0, 0b11 if abi >= SCOPES_ABI else 0)
    ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in grants:
        try:
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except (FileNotFoundError, PermissionError):
            continue
        if access := access & (handled if stat.S_ISDIR(os.fstat(place).st_mode) else _OF_FILES):
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", access, place), 0)
        os.close(place)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def restrict_calls(families: Sequence[int], may_connect: bool) -> None:
    """Allows sockets of these families alone, and refuses the calls that go around Landlock."""
    architecture, socket, connect, always = MACHINES[os.uname().machine]
    refused = [*always, _IO_URING_SETUP, *([] if may_connect else [connect])]
    allow, refuse = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _FAIL | errno.EACCES)
    # A jump gives how many steps to skip if it holds, then how many if it does not.
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), refuse]
    steps += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_CALLS), refuse]
    for call in refused:
        steps += [(_IF_EQUAL, 0, 1, call), refuse]
    steps += [(_IF_EQUAL, 1, 0, socket), allow, (_LOAD, 0, 0, 16)]
    for family in families:
        steps += [(_IF_EQUAL, 0, 1, family), allow]
    steps.append(refuse)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    _prctl(_SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)))
