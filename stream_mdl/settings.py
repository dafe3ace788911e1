"""What a model is, and how it is served. The command line makes its flags from these fields."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from stream_mdl.errors import Refused

LearnerName = Literal["mdr", "mdr-paper", "single", "separate", "feature-splitting"]
MAX_GROUPS = 64
Probability = Annotated[float, Meta(gt=0, lt=1)]
Inputs = Literal["counts", "presence"]
Combination = Literal["l2", "kl"]
Weighting = Literal["uniform", "variance"]
Update = Literal["averaged", "base", "combined"]

_CW_OPTIONS = ("inputs", "phi", "eta")
_MDR_OPTIONS = ("combination", "weighting", "update", "lambda_shared", "lambda_own")
_IGNORED: Mapping[LearnerName, tuple[str, ...]] = {
    "mdr": _CW_OPTIONS + _MDR_OPTIONS,
    "mdr-paper": (),
    "single": _MDR_OPTIONS,
    "separate": (*_MDR_OPTIONS, "known_groups", "own_weights"),
    "feature-splitting": _MDR_OPTIONS,
}


class ModelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Fixed for the life of a model, and stored in its snapshots."""

    learner: Annotated[LearnerName, Meta(description="The learning algorithm.")] = "mdr"
    groups: Annotated[
        int, Meta(ge=1, le=MAX_GROUPS, description="The most groups of domains: the paper's k.")
    ] = 8
    known_groups: Annotated[
        dict[str, Annotated[int, Meta(ge=0)]],
        Meta(description="DOMAIN=GROUP: keep a domain in a group, numbered from 0."),
    ] = {}
    own_weights: Annotated[
        bool, Meta(description="Give each domain weights of its own, beside its group's.")
    ] = True
    hash_bits: Annotated[
        Annotated[int, Meta(ge=8, le=28)] | None,
        Meta(description="The shared table has 2^N rows. Default: 20, or what fits in memory."),
    ] = None
    model_seed: Annotated[int, Meta(ge=0, le=2**31, description="Seeds random choices.")] = 0
    inputs: Annotated[
        Inputs | None,
        Meta(description="Feature values. Default: counts for mdr-paper, presence for baselines."),
    ] = None
    phi: Annotated[
        Annotated[float, Meta(ge=1e-6, le=100)] | None,
        Meta(description="CW confidence of mdr-paper and the baselines. Default: by the inputs."),
    ] = None
    eta: Annotated[
        Annotated[float, Meta(ge=0.500001, lt=1)] | None,
        Meta(description="The confidence as a probability, in place of phi."),
    ] = None
    combination: Annotated[
        Combination | None,
        Meta(description="mdr-paper: how group and own weights combine. Default: l2."),
    ] = None
    weighting: Annotated[
        Weighting | None,
        Meta(description="mdr-paper: how each counts in the combination. Default: uniform."),
    ] = None
    update: Annotated[
        Update | None,
        Meta(description="mdr-paper: averaged (equation 11; default), base (1) or combined (5)."),
    ] = None
    lambda_shared: Annotated[
        Annotated[float, Meta(ge=0, le=2)] | None,
        Meta(description="mdr-paper: the group's part of an averaged update. Default: 1."),
    ] = None
    lambda_own: Annotated[
        Annotated[float, Meta(ge=0, le=2)] | None,
        Meta(description="mdr-paper: the domain's part of an averaged update. Default: 1."),
    ] = None

    def __post_init__(self) -> None:
        if any(group >= self.groups for group in self.known_groups.values()):
            raise ValueError(f"`known_groups` must be numbered below `groups`, {self.groups}")
        self._refuse(_IGNORED[self.learner], f"with the learner {self.learner}")
        if self.phi is not None:
            self._refuse(("eta",), "beside `phi`, which states the same confidence")
        if not self.own_weights:
            self._refuse(("combination", "weighting", "lambda_own"), "without own weights")
        if self.update in ("base", "combined"):
            self._refuse(("lambda_shared", "lambda_own"), f"with the {self.update} update")
            if self.combination == "kl":
                raise ValueError(
                    f"the {self.update} update exists for the l2 combination only: under kl the "
                    "combined mean depends on the variances, and the paper found no solution"
                )
        if self.lambda_shared == 0 and (self.lambda_own == 0 or not self.own_weights):
            raise ValueError("with `lambda_shared` at 0 and no own update, nothing is learned")

    def for_learner(self, learner: LearnerName) -> "ModelSettings":
        """These settings for another learner, less those that it has no use for."""
        unset = {name: getattr(ModelSettings(), name) for name in self._given(_IGNORED[learner])}
        return msgspec.structs.replace(self, learner=learner, **unset)

    def _given(self, names: tuple[str, ...]) -> list[str]:
        defaults = {"known_groups": {}, "own_weights": True}
        return [name for name in names if getattr(self, name) != defaults.get(name)]

    def _refuse(self, names: tuple[str, ...], where: str) -> None:
        if given := self._given(names):
            raise ValueError(f"`{given[0]}` has no meaning {where}")


class Policy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """May change from one run of a model to the next."""

    memory: Annotated[
        str | int, Meta(description="The bound on all model state, such as 512MiB or 4GiB.")
    ] = "1GiB"
    waiting_share: Annotated[
        float, Meta(ge=0.01, le=0.95, description="The share of memory for events with an id.")
    ] = 0.2
    label_wait: Annotated[
        float,
        Meta(gt=0, le=1e9, description="Seconds of record time that an event waits for a label."),
    ] = 7 * 24 * 3600.0
    undisputed_weight: Annotated[
        float,
        Meta(ge=0, le=1, description="Learn a prediction that expires undisputed, at this weight."),
    ] = 0.0
    threshold: Annotated[
        Probability, Meta(description="The label is positive above this probability.")
    ] = 0.5
    domain_thresholds: Annotated[
        dict[str, Probability], Meta(description="DOMAIN=THRESHOLD: one domain's threshold.")
    ] = {}
    unsure: Annotated[
        float, Meta(ge=0, lt=1, description="Mark probabilities this close to the threshold.")
    ] = 0.0

    def __post_init__(self) -> None:
        if self.memory_bytes < 1 << 20:
            raise ValueError("`memory` must be at least 1MiB")

    @property
    def memory_bytes(self) -> int:
        size = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(self.memory).lower())
        if not size:
            raise ValueError("`memory` must be a size such as 512MiB or 4GiB")
        number, prefix, binary = size.groups()
        power = "kmgt".index(prefix) + 1 if prefix else 0
        return int(float(number) * (1024 if binary else 1000) ** power)


Settings = TypeVar("Settings", bound=Struct)
_KINDS = {"int": "a whole number", "float": "a number", "str": "a text", "bool": "true or false"}


def checked(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Refused(_plainly(str(error))) from error


def _plainly(complaint: str) -> str:
    """A complaint of msgspec's, for people who have never heard of it."""
    if unknown := re.fullmatch(r"Object contains unknown field (.*)", complaint):
        return f"there is no setting {unknown[1]}"
    if bound := re.fullmatch(r"Expected (.*?)(?:, got .*)? - at `\$\.(\w+).*", complaint):
        wanted = re.sub(r"`(\w+)[^`]*`", lambda kind: _KINDS.get(kind[1], kind[0]), bound[1])
        complaint = f"`{bound[2]}` must be {wanted}"
    return f"bad setting: {complaint}"


def split(values: Mapping[str, Any]) -> tuple[dict[str, Any], Policy]:
    """The model settings that were given, and the policy."""
    of_policy = {name: values[name] for name in Policy.__struct_fields__ if name in values}
    of_model = {name: value for name, value in values.items() if name not in of_policy}
    return of_model, checked(Policy, of_policy)


def require_same(stored: ModelSettings, given: Mapping[str, Any]) -> None:
    """A setting that is not given takes its stored value. One that is given must match."""
    fields = {field.name: field.type for field in msgspec.structs.fields(ModelSettings)}
    for name in sorted(given, key=lambda name: name != "learner"):
        if name not in fields:
            raise Refused(f"there is no setting `{name}`")
        # Alone, as a setting that clashes with the defaults may well suit the stored ones.
        alone = msgspec.defstruct("Alone", [(name, fields[name])])
        wanted = getattr(checked(alone, {name: given[name]}), name)
        if wanted != (value := getattr(stored, name)):
            raise Refused(
                f"the snapshot was made with {name.replace('_', '-')} = "
                f"{'its default' if value is None else value}, "
                f"not {wanted}; a model with other settings needs its own state"
            )
