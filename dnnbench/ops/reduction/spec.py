"""The grammar and tensors of reduction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import INTEGER_RANGES
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import Pair, PairProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import ALL_TYPES, FLOAT_TYPES, MODEL_TAGS, SMALL_TAGS, TAGS, Sampler

NORMS = ("norm_lp_max", "norm_lp_sum", "norm_lp_power_p_max", "norm_lp_power_p_sum")
_ALGORITHM = common.algorithm("sum", ("sum", "mul", "min", "max", "mean", *NORMS), "reduction_")
_EPSILON = common.number("eps", "0", "What a norm adds to its sum, or takes as its least.")


@dataclass(frozen=True)
class ReductionProblem(PairProblem):
    summary = "Check and time reductions."
    details = """
    A descriptor is src:dst, and the dimensions that are 1 in dst are reduced. With S the sum of
    |x|^p, norm_lp_power_p_sum is S + eps, and norm_lp_power_p_max is max(S, eps). The other two
    norms are their p-th roots.
    """
    example = "--alg=mean --stag=abx,axb 1x240x28x28:1x240x1x1"
    template_tokens = ("sdt", "ddt", "stag", "dtag", "alg")

    shape: Pair
    types: tuple[str, str] = option(*common.END_TYPES)
    tags: tuple[str, str] = option(*common.END_TAGS)
    algorithm: str = option(_ALGORITHM)
    p: float = option(common.number("p", "1", "The power of a norm."))
    epsilon: float = option(_EPSILON)
    attributes: Attributes = attribute_options(skips="scales zero-points")

    def parameters(self) -> dict[str, Any]:
        return {"epsilon": self.epsilon}

    @property
    def is_norm(self) -> bool:
        return self.algorithm in NORMS

    @property
    def reduced(self) -> tuple[int, ...]:
        return tuple(dim for dim, (a, b) in enumerate(zip(*self.shape, strict=False)) if a != b)

    def own_tensors(self) -> Iterator[TensorSpec]:
        ends = zip(self.ends, self.shape, self.types, self.tags, strict=True)
        src, dst = (TensorSpec.data(*each) for each in ends)
        yield from (src, replace(dst, role="output"))

    def validate(self) -> None:
        source, result = self.shape
        if len(source) != len(result) or {result[dim] for dim in self.reduced} != {1}:
            raise InputError("dst must have the dimensions of src, with 1 in place of at least one")
        if self.is_norm and (self.types[0] in INTEGER_RANGES or not 1 <= self.p < float("inf")):
            raise Unsupported("Invalid case: a norm needs floats, and a finite p of at least 1")
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        dims = result = sampler.small_dims()
        while result == dims:
            dims = sampler.small_dims()
            result = sampler.thinned(dims)
        source, algorithm = (
            sampler.choice(ALL_TYPES),
            sampler.pick("sum", "mul", "min", "max", "mean"),
        )
        if source in FLOAT_TYPES and sampler.random() < 0.4:
            algorithm = f"norm_lp_{sampler.pick('', 'power_p_')}{sampler.pick('max', 'sum')}"
            algorithm += f" --p={sampler.pick(1, 2, 3, 2.5)} --eps={sampler.pick(0, 0.5)}"
        return (
            f"--sdt={source} --ddt={sampler.pick(source, 'f32', sampler.choice(ALL_TYPES))} "
            f"--stag={sampler.choice(SMALL_TAGS)} "
            f"--dtag={sampler.pick('any', sampler.choice(TAGS))} "
            f"--alg={algorithm} {sampler.attributes('FWD_I')} {show_dims(dims, result)}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        if sampler.random() < 0.5:
            dims, tag = sampler.token_dims(), "abx"
            result = sampler.pick((*dims[:2], 1), (1, 1, dims[2]))
        else:
            dims, tag = sampler.image_dims(), sampler.choice(MODEL_TAGS)
            result = sampler.pick((*dims[:2], 1, 1), (dims[0], 1, *dims[2:]), (1, dims[1], 1, 1))
        result = result if result != dims else (1,) * len(dims)
        return f"--alg={sampler.pick('sum', 'mean', 'max')} --stag={tag} {show_dims(dims, result)}"
