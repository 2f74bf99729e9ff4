"""Each new ccxt exchange gives its class an alias of thousands of methods, though once will do."""

from types import MethodType

_methods = {}


def names_to_alias(api):
    """Stands in for `__dir__`, which is where it finds them."""
    names = object.__dir__(api)
    if (kind := type(api)) in _methods:
        return set(names) - _methods[kind]
    _methods[kind] = {name for name in names if isinstance(getattr(api, name, None), MethodType)}
    return names
