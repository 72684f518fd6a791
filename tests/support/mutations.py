"""Seeded damage to files. STAPES_FUZZ_ROUNDS and STAPES_FUZZ_SEED make a longer or another run."""

import json
import os
import random

ROUNDS, SEED = int(os.environ.get("STAPES_FUZZ_ROUNDS", 60)), os.environ.get("STAPES_FUZZ_SEED", "")
ODD_BYTES = (b"\0", b"\1", b"\xff", b"\xff\xff\xff\x7f", b"\0" * 4, b"\xff" * 8)
ODD_VALUES = (None, True, 0, 1, -1, 2**31, 2**70, 10**400, 0.5, float("nan"), "", "..", "\n", "\0", "\ud800")
ODD_VALUES += ([], [[]], [0, 0], {}, {"": {}})


def damaged_bytes(data, *regions):
    """Copies with a few bytes changed, each in one of the regions, which are lists of places."""
    draw = random.Random(f"{len(data)}{SEED}")
    for _ in range(ROUNDS):
        changed = bytearray(data)
        for _ in range(draw.choice((1, 1, 3))):
            at = draw.choice(draw.choice(regions))
            new = draw.choice((*ODD_BYTES, draw.randbytes(1), bytes([data[at] ^ 1 << draw.randrange(8)])))
            changed[at : at + len(new)] = new
        yield bytes(changed)


def damaged_json(data):
    """Copies that are still JSON, which few changes of bytes leave, with one value changed or gone."""
    draw = random.Random(f"{len(data)}{SEED}")
    for _ in range(ROUNDS):
        node = root = [json.loads(data)]
        key = 0
        while node[key] and isinstance(node[key], dict | list) and draw.random() < 0.9:
            node = node[key]
            keys = list(node) if isinstance(node, dict) else range(len(node))
            key = draw.choice(keys)
        old = node[key]
        if node is not root and draw.random() < 0.15:
            del node[key]
        elif type(old) is int and draw.random() < 0.5:
            node[key] = draw.choice((old + 1, old - 1, 2 * old, old // 2, -old, float(old), str(old)))
        else:
            node[key] = draw.choice(ODD_VALUES)
        yield json.dumps(root[0]).encode()
