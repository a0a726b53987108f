"""Results that depend only on the profiles, kept for the next episode in the same world."""

from typing import Self, override

from social_rec_env.utils.arrays import Array, make_read_only

_MAX_ELEMENTS = 2**19
_MIN_ENTRY_ELEMENTS = 128  # Accounts for the array objects of a tiny world.


class ProfileCache:
    """A bounded map from read-only profile arrays, by identity, to read-only results.

    It never evicts, since every episode starts again from the first entry. A pickled or copied
    cache is empty.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Array, Array]] = {}
        self._element_count = 0

    def get_result(self, profiles: Array) -> Array | None:
        """Return the result stored for `profiles`, or None."""
        entry = self._entries.get(id(profiles))
        return None if entry is None else entry[1]

    def add_result(self, profiles: Array, result: Array) -> None:
        """Store `result` and make it read-only, if `profiles` is read-only and there is room."""
        element_count = self._element_count + max(profiles.size, _MIN_ENTRY_ELEMENTS)
        if element_count <= _MAX_ELEMENTS and not profiles.flags.writeable:
            # The reference to `profiles` prevents the reuse of its id.
            self._entries[id(profiles)] = profiles, make_read_only(result)
            self._element_count = element_count

    @override
    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()
