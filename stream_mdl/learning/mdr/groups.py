"""Groups: rival corrections to the shared weights, among which each domain holds beliefs.

A domain teaches the group that it believes in most, so groups drift apart wherever domains differ.
A group opens, and is reported, once it saves its members mistakes.
"""

from stream_mdl.compiled import inline, real, signed
from stream_mdl.hashing import U64, finish, join
from stream_mdl.learning.learner import Domain
from stream_mdl.learning.mdr.probit import squash
from stream_mdl.learning.mdr.state import MAIN, MEAN, TINY, Arrays

# Rivals share out the labels, so further ones are tried only as these open.
_FIRST_RIVALS, _SPARE_RIVALS = 7, 3
_FIRST_LEANING = 0.3
_CLOSING = 0.5  # of the advantage at which a group opens


@inline
def _rivals(arrays: Arrays) -> int:
    chosen = signed(arrays.layout[0].chosen_groups)
    opened = highest = 0
    if chosen > _FIRST_RIVALS:
        for group in range(chosen):
            if arrays.groups[group].is_open > 0.5:
                opened, highest = opened + 1, group
    return min(chosen, max(_FIRST_RIVALS, opened + _SPARE_RIVALS, highest + 1))


@inline
def load_beliefs(arrays: Arrays, domain: Domain) -> int:
    """Fill `group_beliefs`, and return how many groups they cover.

    A new domain leans a little by the hash of its name, which starts the groups apart.
    """
    beliefs, total = arrays.scratch.group_beliefs, 0.0
    rivals = max(_rivals(arrays), domain.known_group + 1)
    for group in range(rivals):
        if domain.known_group >= 0:
            beliefs[group] = group == domain.known_group
        elif domain.state.lessons > 0:
            beliefs[group] = domain.per_group[group]
        else:
            name = join(U64(domain.identity), arrays.layout[0].seed + U64(group))
            beliefs[group] = 1 + _FIRST_LEANING * finish(join(name, name)) / 2.0**32
        total += beliefs[group]
    for group in range(rivals):
        beliefs[group] *= 1 / total
    return rivals


@inline
def centre(arrays: Arrays, rivals: int) -> None:
    """What holds for the average domain is for the shared weights to learn."""
    margins, average = arrays.scratch.group_margins, 0.0
    for group in range(MAIN + 1, rivals):
        average += arrays.groups[group].share * margins[group]
    margins[MAIN] = 0
    for group in range(MAIN + 1, rivals):
        margins[group] -= average


@inline
def expected_margin(arrays: Arrays, rivals: int) -> float:
    total = 0.0
    for group in range(MAIN + 1, rivals):
        total += arrays.scratch.group_beliefs[group] * arrays.scratch.group_margins[group]
    return total


@inline
def expected_weight(arrays: Arrays, row: int, rivals: int) -> float:
    """One feature's term of `expected_margin`."""
    beliefs, total = arrays.scratch.group_beliefs, 0.0
    for group in range(MAIN + 1, rivals):
        in_average = (1 - beliefs[MAIN]) * arrays.groups[group].share
        total += (beliefs[group] - in_average) * arrays.cells[row + 2 * group + MEAN]
    return total


@inline
def favourite(arrays: Arrays, domain: Domain, rivals: int) -> int:
    """The group that a domain teaches. It is the main one only where there is no choice."""
    if domain.known_group >= 0:
        return signed(domain.known_group)
    beliefs, best = arrays.scratch.group_beliefs, min(MAIN + 1, rivals - 1)
    for group in range(best + 1, rivals):
        best = group if beliefs[group] > beliefs[best] else best
    return best


@inline
def revise_beliefs(
    arrays: Arrays, domain: Domain, rivals: int, line: tuple[float, float], weight: float
) -> None:
    """Bayes' rule. `line` is the offset and slope that turn a group's margin into a z-score.

    A large open group attracts a little, which merges groups that have become alike.
    """
    tuning, scratch, total = arrays.tuning[0], arrays.scratch, 0.0
    beliefs, revised = scratch.group_beliefs, domain.per_group
    for group in range(rivals):
        z = tuning.group_sharpness * (line[0] + line[1] * scratch.group_margins[group])
        record = arrays.groups[group]
        attraction = 1 + tuning.group_attraction * record.share * record.is_open
        revised[group] = beliefs[group] * squash(z) * attraction
        total += revised[group]
    kept, floor = (1 - tuning.group_switch) / total, tuning.group_switch / rivals
    for group in range(rivals):
        beliefs[group] += weight * (revised[group] * kept + floor - beliefs[group])
        revised[group] = beliefs[group]


@inline
def credit(arrays: Arrays, taught: int, rivals: int, saved: float, weight: float) -> None:
    """Record how much squared error the group weights saved on one label."""
    tuning, record = arrays.tuning[0], arrays.groups[taught]
    rate = weight / tuning.group_memory
    for group in range(rivals):
        arrays.groups[group].share += rate * ((group == taught) + TINY - arrays.groups[group].share)
    record.advantage += rate * (saved - record.advantage)
    needed = tuning.opening_advantage * (_CLOSING if record.is_open > 0.5 else 1.0)
    record.is_open = real(record.advantage > needed)


@inline
def belongs(arrays: Arrays, group: int) -> bool:
    """Whether the group is open, and the domain more likely than not a member."""
    return bool(arrays.groups[group].is_open > 0.5 and arrays.scratch.group_beliefs[group] > 0.5)
