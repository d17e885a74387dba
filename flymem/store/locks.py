"""File locks that nothing else in this process can take away or overlook.

SQLite takes POSIX locks, which belong to a process. Closing any descriptor of a file drops them all, and a
second SQLite in the process, such as Python's `sqlite3`, does not see them. So a program that only read or
copied its own store could have the log deleted or overwritten under it. The locks here belong to an open
file instead (`F_OFD_SETLK`), and conflict with POSIX locks even within a process. Windows needs none: its
locks belong to a handle.
"""

import errno
import signal
import struct
import sys
import time
from functools import cache

import apsw

if sys.platform != "win32":
    import fcntl

_RETRY_SECONDS = 0.001
# The system's `struct flock`, and its commands to set and to test a lock of an open file.
_LAYOUT, _FIELDS, _SET, _TEST = (
    ("qqihh", ("start", "length", "pid", "kind", "whence"), 90, 92)
    if sys.platform == "darwin"
    else ("hhqqi0q", ("kind", "whence", "start", "length", "pid"), 37, 36)
)
# The bytes of `-shm` on which SQLite locks writers, checkpoints and readers. The last says "in use".
_LOG_LOCKS = range(120, 129)


def available(descriptor: int) -> bool:
    """Whether this system, and the file's own file system, have such locks."""
    if sys.platform not in ("linux", "darwin"):
        return False
    try:
        locked_byte(descriptor, range(1))
    except OSError:
        return False
    return True


def lock(descriptor: int, span: range, *, exclusive: bool = False, seconds: float = 0) -> None:
    """Lock these bytes until `unlock` or the descriptor's closing. Raises `apsw.BusyError` if it cannot."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            _control(descriptor, _SET, fcntl.F_WRLCK if exclusive else fcntl.F_RDLCK, span)
            return
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                raise
            if time.monotonic() >= deadline:
                raise apsw.BusyError from error
        time.sleep(_RETRY_SECONDS)


def unlock(descriptor: int, span: range) -> None:
    _control(descriptor, _SET, fcntl.F_UNLCK, span)


def locked_byte(descriptor: int, span: range) -> int | None:
    """Where a lock that another open file holds on these bytes starts, if there is one."""
    found = _control(descriptor, _TEST, fcntl.F_WRLCK, span)
    return None if found["kind"] == fcntl.F_UNLCK else found["start"]


def _control(descriptor: int, command: int, kind: int, span: range) -> dict[str, int]:
    values = {"kind": kind, "start": span.start, "length": len(span)}
    answer = fcntl.fcntl(descriptor, command, struct.pack(_LAYOUT, *(values.get(f, 0) for f in _FIELDS)))
    return dict(zip(_FIELDS, struct.unpack(_LAYOUT, answer), strict=True))


@cache
def convert_log_locks() -> None:
    """On Linux, have apsw's SQLite lock each `-shm` that it opens from now on by open file.

    SQLite keeps one descriptor of that file for all its connections, so the two kinds of lock mean the same
    to it. It lets a program replace its `fcntl`. The replacement is compiled, because SQLite calls it under
    a mutex, where waiting for Python's global lock could deadlock.
    """
    if sys.platform != "linux":
        return
    from llvmlite import binding, ir

    word, address = ir.IntType(32), ir.IntType(64)
    module = ir.Module()
    system = ir.Function(module, ir.FunctionType(word, [word, word], var_arg=True), "fcntl")
    ours = ir.Function(module, ir.FunctionType(word, [word, word, address]), "flymem_fcntl")
    descriptor, command, request = ours.args
    code = ir.IRBuilder(ours.append_basic_block())

    def within(value: ir.Value, span: range) -> ir.Value:
        return code.icmp_unsigned("<", code.sub(value, value.type(span.start)), value.type(len(span)))

    def field(name: str, kind: ir.Type) -> ir.Value:
        place = _FIELDS.index(name)
        offset = struct.calcsize(f"{_LAYOUT[:place]}0{_LAYOUT[place]}")
        return code.inttoptr(code.add(request, address(offset)), kind.as_pointer())

    with code.if_then(within(command, range(fcntl.F_GETLK, fcntl.F_SETLKW + 1))):
        start = code.load(field("start", address))
        with code.if_then(within(start, _LOG_LOCKS)):
            # SQLite's first step on a new descriptor is to test the last byte. Only such descriptors are
            # marked, by a setting that files have no use for, since older ones hold POSIX locks to release.
            testing = code.icmp_signed("==", command, word(fcntl.F_GETLK))
            with code.if_then(code.and_(testing, within(start, _LOG_LOCKS[-1:]))):
                code.call(system, [descriptor, word(fcntl.F_SETSIG), word(int(signal.SIGIO))])
            mark = code.call(system, [descriptor, word(fcntl.F_GETSIG)])
            with code.if_then(code.icmp_signed("==", mark, word(int(signal.SIGIO)))):
                code.store(word(0), field("pid", word))
                code.ret(
                    code.call(system, [descriptor, code.add(command, word(_TEST - fcntl.F_GETLK)), request])
                )
    code.ret(code.call(system, [descriptor, command, request]))

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    apsw.VFS("flymem-locks", "unix").xSetSystemCall("fcntl", engine.get_function_address(ours.name))
    engine.detach()  # SQLite calls the code until the process ends, so it is never freed.
