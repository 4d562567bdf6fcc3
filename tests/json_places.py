"""Walk a parsed JSON document, for tests that damage one value at a time."""


def places(node):
    """Yield (holder, key) for every value, at any depth."""
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], (list, dict)):
            yield from places(node[key])
