"""Small random changes to bytes, to protobuf messages and to JSON."""

import contextlib

_INTEGERS = [0, 1, 2, 3, 7, 20, 21, 64, 101, -1, -2, 2**20, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
_FLOATS = [0.0, -1.0, 0.5, 1e38, float("inf"), float("nan")]
_JSON = [None, True, -1, 0, 1, 2**40, 0.5, "", "object", "string", "V4", [], [None], [-1], {}]


def mutate(data, rng):
    at = rng.randrange(len(data)) if data else 0
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
    return rng.choice(
        [
            *[data[:at] + flipped + data[at + 1 :]] * 2,
            *[data[:at] + rng.randbytes(1) + data[at + 1 :]] * 2,
            data[:at] + b"\xff" * 8 + data[at:],
            data[:at] + data[at + 1 :],
            data[:at],
        ]
    )


def _children(message):
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if field.message_type.GetOptions().map_entry:
            yield from (value[key] for key in sorted(value) if hasattr(value[key], "ListFields"))
        else:
            yield from [value] if hasattr(value, "ListFields") else value


def _texts(messages):
    values = (value for message in messages for _, value in message.ListFields())
    listed = (v for value in values for v in (value if hasattr(value, "append") else [value]))
    return sorted({value for value in listed if isinstance(value, str)})


def _scalar(old, rng, neighbours):
    if isinstance(old, bool):
        return not old
    if isinstance(old, int):
        return rng.choice([*_INTEGERS, *[old + 1, old - 1, rng.randrange(40)] * 4])
    if isinstance(old, float):
        return rng.choice(_FLOATS)
    if isinstance(old, bytes):
        return rng.choice([b"", old * 2, mutate(old, rng)])
    # A name that the model uses elsewhere makes wrong edges, cycles and recursion.
    other = rng.choice(_texts(neighbours) or [""])
    return rng.choice(["", f"^{old}", f"{old}:1", f"{old}:x:0", old[:-1], *[other] * 6])


def _change(message, rng, neighbours):
    present = [field for field, _ in message.ListFields()]
    field = rng.choice(present if present and rng.random() < 0.8 else message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    if rng.random() < 0.15:
        message.ClearField(field.name)
    elif hasattr(value, "SetInParent"):
        value.Clear()
        value.SetInParent()
    elif hasattr(value, "keys"):
        del value[rng.choice(sorted(value))]
    elif not hasattr(value, "append"):
        setattr(message, field.name, _scalar(value, rng, neighbours))
    elif not value:
        value.add() if field.message_type else value.append(1)
    elif rng.random() < 0.3:
        value.append(rng.choice(value))
    elif field.message_type or rng.random() < 0.3:
        del value[rng.randrange(len(value))]
    else:
        at = rng.randrange(len(value))
        value[at] = _scalar(value[at], rng, neighbours)


def mutate_field(message, rng):
    """Changes one field, somewhere inside of the message, and returns the message."""
    # A low power of the size lets small parts, such as signatures, have their turn.
    target, neighbours, power = message, [message], rng.choice([0.2, 0.8])
    while (children := list(_children(target))) and rng.random() < 0.88:
        (target,) = rng.choices(children, [child.ByteSize() ** power + 1 for child in children])
        neighbours = [*neighbours[-30:], *rng.sample(children, min(len(children), 20))]
    for _ in range(10):
        # The field may not take such a value.
        with contextlib.suppress(ValueError, TypeError, IndexError):
            _change(target, rng, neighbours)
            break
    return message


def mutate_json(value, rng):
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(_JSON)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.05:
        del value[key]
    else:
        value[key] = mutate_json(value[key], rng)
    return value
