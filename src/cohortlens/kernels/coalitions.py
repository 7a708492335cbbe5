"""Draw, expand and sum over many subsets at once.

Subset `i` of a pair `(members, offsets)` is `members[offsets[i]:offsets[i + 1]]`.
"""

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.jit import kernel
from cohortlens.kernels.random import draw_to_front


@kernel
def draw_subsets(n_players: int, offsets: Ints, state: Ints) -> Ints:
    """Return the members of uniformly random subsets, whose sizes `offsets` gives."""
    members, pool = np.empty(offsets[-1], np.uint32), np.empty(n_players, np.uint32)
    for player in range(n_players):
        pool[player] = player
    for subset in range(offsets.size - 1):
        size = offsets[subset + 1] - offsets[subset]
        draw_to_front(state, pool, 0, size)
        for place in range(size):
            members[offsets[subset] + place] = pool[place]
    return members


@kernel
def sort_subsets(members: Ints, offsets: Ints, rename: Ints) -> Ints:
    """Return `rename[members]`, ascending within each subset. `rename` is a permutation."""
    output = np.empty(members.size, np.uint32)
    count = np.zeros(rename.size, np.int32)
    for subset in range(offsets.size - 1):
        for member in members[offsets[subset] : offsets[subset + 1]]:
            count[rename[member]] += 1
        place = offsets[subset]
        for name in range(rename.size):
            while count[name]:
                output[place] = name
                count[name] -= 1
                place += 1
    return output


@kernel
def rows_of_coalitions(
    players: tuple[Ints, Ints], rows: tuple[Ints, Ints], classes: Ints, needed: int
) -> tuple[Ints, Ints, Bools]:
    """Expand coalitions of `players` to the `rows` that each player owns.

    `classes` has a bit for each class among a player's rows. Coalitions with fewer than `needed`
    classes are left out; the returned mask marks the others.
    """
    (members, offsets), (owned, owned_offsets) = players, rows
    usable, n_rows = np.zeros(offsets.size - 1, np.bool_), 0
    for coalition in range(usable.size):
        held, n_held = 0, 0
        for player in members[offsets[coalition] : offsets[coalition + 1]]:
            held |= classes[player]
            n_rows += owned_offsets[player + np.uint32(1)] - owned_offsets[player]
        while held:
            held, n_held = held & (held - 1), n_held + 1
        usable[coalition] = n_held >= needed

    output = np.empty(n_rows, np.uint32)
    output_offsets = np.zeros(offsets.size, np.int64)
    size, n_usable = 0, 0
    for coalition in range(usable.size):
        if usable[coalition]:
            for player in members[offsets[coalition] : offsets[coalition + 1]]:
                for place in range(owned_offsets[player], owned_offsets[player + np.uint32(1)]):
                    output[np.uint64(size)] = owned[np.uint64(place)]
                    size += 1
            n_usable += 1
            output_offsets[n_usable] = size
    return output[:size], output_offsets[: n_usable + 1], usable


@kernel
def sum_by_subset(members: Ints, offsets: Ints, terms: Floats) -> Floats:
    """Sum `terms` (n_players,) over each subset's members: (n_subsets,)."""
    sums = np.zeros(offsets.size - 1)
    for subset in range(sums.size):
        total = 0.0
        for member in members[offsets[subset] : offsets[subset + 1]]:
            total += terms[member]
        sums[subset] = total
    return sums


@kernel
def sum_by_member(members: Ints, offsets: Ints, terms: Floats, n_players: int) -> Floats:
    """Sum both `terms` (n_subsets, 2) over the subsets that hold each player: (n_players, 2)."""
    sums = np.zeros((n_players, 2))
    for subset in range(offsets.size - 1):
        first, second = terms[subset, 0], terms[subset, 1]
        for member in members[offsets[subset] : offsets[subset + 1]]:
            sums[member, 0] += first
            sums[member, 1] += second
    return sums
