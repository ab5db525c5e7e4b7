"""Version 7 of Restate's service invocation protocol: its frames, and the messages in them.

A frame is a header of 8 bytes and a protobuf body. During an attempt the handler sends *commands*,
and the server sends *notifications*: the result of a command, or a signal. The journal is the list
of both.
"""

import struct
from enum import IntEnum
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

VERSION = 7
CONTENT_TYPE = f"application/vnd.restate.invocation.v{VERSION}"
WANTS_ACK = 0x8000  # the only flag
CANCEL_SIGNAL = 1
JOURNAL_MISMATCH = 570
PAUSE, FAIL = 1, 2  # what an error may ask for, in place of a retry

_HEADER = struct.Struct(">HHI")  # type, flags, length of the body


class Type(IntEnum):
    START = 0x0000
    SUSPENSION = 0x0001
    ERROR = 0x0002
    END = 0x0003
    RUN_PROPOSAL = 0x0005
    AWAITING_ON = 0x0006
    RUN_ACK = 0x0007

    INPUT = 0x0400
    OUTPUT = 0x0401
    GET_LAZY = 0x0402
    SET = 0x0403
    CLEAR = 0x0404
    CLEAR_ALL = 0x0405
    KEYS_LAZY = 0x0406
    GET_EAGER = 0x0407
    KEYS_EAGER = 0x0408
    GET_PROMISE = 0x0409
    PEEK_PROMISE = 0x040A
    COMPLETE_PROMISE = 0x040B
    SLEEP = 0x040C
    CALL = 0x040D
    SEND = 0x040E
    SEND_SIGNAL = 0x0410
    RUN = 0x0411
    ATTACH = 0x0412
    GET_OUTPUT = 0x0413
    COMPLETE_AWAKEABLE = 0x0414

    INVOCATION_ID = 0x800E  # the first result of a call, and the only one of a send
    SIGNAL = 0xFBFF


def result_type(command: int) -> int:
    """The type of the notification that completes a command."""
    return command - 0x0400 + 0x8000


def is_command(frame_type: int) -> bool:
    return 0x0400 <= frame_type < 0x8000


# Each field is "number type name", and a * marks a list.
_ENTRY = "12 string entry_name"
_COMPLETED = f"11 uint32 completion_id, {_ENTRY}"
_INVOKING = "1 string service, 2 string handler, 3 bytes body, 10 uint32 id_completion_id"
_MESSAGES = {
    "Void": "",
    "Value": "1 bytes content",
    "Pair": "1 string key, 2 string value",
    "StateEntry": "1 bytes key, 2 bytes value",
    "StateKeys": "1 *bytes keys",
    "Failure": "1 uint32 code, 2 string message, 3 *Pair metadata",
    "Future": "1 *uint32 completions, 2 *uint32 signals, 3 *string names, 4 *Future nested, "
    "5 uint32 combinator",
    "Notification": "1 uint32 completion_id, 2 uint32 signal_index, 3 string signal_name, "
    "4 Void void, 5 Value value, 6 Failure failure, 16 string invocation_id, 17 StateKeys keys",
    "START": "1 bytes id, 2 string debug_id, 3 uint32 known_entries, 4 *StateEntry state, "
    "5 bool is_partial, 6 string key, 7 uint32 retries, 8 uint64 ms_since_progress, "
    "9 uint64 random_seed, 12 string idempotency_key",
    "SUSPENSION": "4 Future future",
    "ERROR": "1 uint32 code, 2 string message, 3 string stack, 4 uint32 command_index, "
    "8 uint64 retry_after_ms, 9 uint32 behaviour",
    "END": "",
    "RUN_PROPOSAL": "1 uint32 completion_id, 14 bytes content, 15 Failure failure",
    "AWAITING_ON": "1 Future future",
    "RUN_ACK": "1 uint32 completion_id",
    "INPUT": f"1 *Pair headers, 14 Value value, {_ENTRY}",
    "OUTPUT": f"14 Value value, 15 Failure failure, {_ENTRY}",
    "GET_LAZY": f"1 bytes key, {_COMPLETED}",
    "SET": f"1 bytes key, 3 Value value, {_ENTRY}",
    "CLEAR": f"1 bytes key, {_ENTRY}",
    "CLEAR_ALL": _ENTRY,
    "KEYS_LAZY": _COMPLETED,
    "GET_EAGER": f"1 bytes key, 13 Void void, 14 Value value, {_ENTRY}",
    "KEYS_EAGER": f"14 StateKeys keys, {_ENTRY}",
    "GET_PROMISE": f"1 string key, {_COMPLETED}",
    "PEEK_PROMISE": f"1 string key, {_COMPLETED}",
    "COMPLETE_PROMISE": f"1 string key, 2 Value value, 3 Failure failure, {_COMPLETED}",
    "SLEEP": f"1 uint64 due_ms, {_COMPLETED}",
    "CALL": f"{_INVOKING}, 4 *Pair headers, 5 string key, 6 string idempotency_key, "
    f"7 string scope, 8 string limit_key, {_COMPLETED}",
    "SEND": f"{_INVOKING}, 4 uint64 due_ms, 5 *Pair headers, 6 string key, "
    f"7 string idempotency_key, 8 string scope, 9 string limit_key, {_ENTRY}",
    "SEND_SIGNAL": "1 string invocation_id, 2 uint32 signal_index, 3 string signal_name, "
    f"4 Void void, 5 Value value, 6 Failure failure, {_ENTRY}",
    "RUN": _COMPLETED,
    "ATTACH": f"1 string invocation_id, {_COMPLETED}",
    "COMPLETE_AWAKEABLE": f"1 string awakeable_id, 2 Value value, 3 Failure failure, {_ENTRY}",
}


def _build_classes() -> dict[str, Any]:
    """Returns a class for each message. They are proto2, where empty differs from absent."""
    file = descriptor_pb2.FileDescriptorProto(name="restate.proto", syntax="proto2")
    described = descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for text in filter(None, fields.split(", ")):
            number, kind, field_name = text.split()
            field = message.field.add(name=field_name, number=int(number))
            field.label = described.LABEL_REPEATED if "*" in kind else described.LABEL_OPTIONAL
            kind = kind.lstrip("*")
            if kind in _MESSAGES:
                field.type, field.type_name = described.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(described, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        for name in _MESSAGES
    }


_CLASSES = _build_classes()
_NOTIFICATION = _CLASSES["Notification"]
_CLASS_OF = {each.value: _CLASSES.get(each.name, _NOTIFICATION) for each in Type}


class Frame(msgspec.Struct, gc=False):
    type: int
    data: bytes  # with the header
    place: str = ""  # of an error: the line of the code under test, if the endpoint knows it
    code: str = ""  # in a run that explains: the line behind a command or an error

    @property
    def flags(self) -> int:
        return int.from_bytes(self.data[2:4])

    def decode(self) -> Any:
        return _CLASS_OF.get(self.type, _NOTIFICATION).FromString(self.data[_HEADER.size :])


def encode(frame_type: int, **fields: Any) -> Frame:
    return pack(frame_type, _CLASS_OF.get(frame_type, _NOTIFICATION)(**fields))


def pack(frame_type: int, message: Any) -> Frame:
    body = message.SerializeToString()
    return Frame(frame_type, _HEADER.pack(frame_type, 0, len(body)) + body)


def split(data: bytes) -> tuple[list[Frame], bytes]:
    """The whole frames at the start of `data`, and the bytes after them."""
    frames, start = [], 0
    while len(data) - start >= _HEADER.size:
        frame_type, _, length = _HEADER.unpack_from(data, start)
        end = start + _HEADER.size + length
        if end > len(data):
            break
        frames.append(Frame(frame_type, data[start:end]))
        start = end
    return frames, data[start:]
