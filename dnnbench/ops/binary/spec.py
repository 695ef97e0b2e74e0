"""The grammar and tensors of binary."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, Attributes
from dnnbench.core.descriptor import show_dims
from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.core.postops import BINARY
from dnnbench.core.quantization import SCALES, scales_of
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import Pair, PairProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import ALL_TYPES, MODEL_TAGS, SMALL_TAGS, TAGS, Sampler

_ATTRIBUTES = [scales_of("src", "src1", "dst") if o is SCALES else o for o in ATTRIBUTE_OPTIONS]


@dataclass(frozen=True)
class BinaryProblem(PairProblem):
    summary = "Check and time operations between two tensors."
    details = """
    Either tensor is broadcast along its dimensions of size 1. The scales src and src1 multiply
    them first. select gives src0 where a third tensor, src2, is not zero, and src1 elsewhere.
    """
    example = "--alg=add,mul 1x240x28x28:1x240x1x1"
    template_tokens = ("sdt", "ddt", "stag", "dtag", "alg")
    scaled = ("src", "src1")

    shape: Pair
    src_types: tuple[str, str] = option(common.two_types("sdt", "SRC0:SRC1"))
    dst_type: str = option(common.data_type("ddt", "dst"))
    src_tags: tuple[str, str] = option(common.two_tags("stag", "SRC0:SRC1"))
    dst_tag: str = option(common.tag("dtag", ANY, "dst"))
    strides: tuple[Dims, ...] = option(common.strides("SRC0:SRC1:DST"))
    algorithm: str = option(common.algorithm("add", (*BINARY, "select"), "binary_"))
    attributes: Attributes = attribute_options(*_ATTRIBUTES, skips="zero-points")
    in_place: bool = option(common.IN_PLACE)

    @property
    def ends(self) -> tuple[str, str]:
        return "src0", "dst"

    def own_tensors(self) -> Iterator[TensorSpec]:
        ends = zip(self.shape, self.src_types, self.src_tags, self.strides, strict=False)
        first, second = (TensorSpec.data(f"src{i}", *each) for i, each in enumerate(ends))
        dims = tuple(max(a, b) if a and b else 0 for a, b in zip(*self.shape, strict=False))
        result = TensorSpec.data("dst", dims, self.dst_type, self.dst_tag, self.strides[2])
        yield second
        if self.algorithm == "select":
            yield replace(first, name="src2", dtype="s8")
        yield from self.flow(first, result)

    def validate(self) -> None:
        first, second = self.shape
        if len(first) != len(second) or any(
            1 not in pair and pair[0] != pair[1] for pair in zip(first, second, strict=True)
        ):
            raise InputError("in each dimension the sizes must be equal, or one of them 1")
        tags = (self.src_tags[0].replace("abx", ANY), self.src_tags[1], self.dst_tag)
        common.refuse_tags_with_strides(tags, self.strides)
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        dims, first = sampler.small_dims(), sampler.choice(ALL_TYPES)
        second, result = (sampler.pick(first, first, sampler.choice(ALL_TYPES)) for _ in range(2))
        pair = (
            sampler.pick(dims, dims, sampler.thinned(dims)),
            sampler.pick(dims, sampler.thinned(dims)),
        )
        tag = sampler.pick("any", "any", sampler.choice(TAGS))
        may_share = (first, pair[0], tag) == (result, dims, "any")
        return (
            f"--sdt={first}:{second} --ddt={result} --dtag={tag} "
            f"--stag={sampler.choice(SMALL_TAGS)}:{sampler.choice(TAGS)} "
            f"--alg={sampler.pick('add', 'mul', 'select', *BINARY)} "
            f"{sampler.attributes('FWD_I', 'src', 'src1', may_share=may_share)} "
            f"{show_dims(*pair)}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        dims, tag = sampler.image_dims(), sampler.choice(MODEL_TAGS)
        other = sampler.pick(dims, dims, (1, dims[1], 1, 1), (*dims[:2], 1, 1), (1, 1, 1, dims[3]))
        return f"--alg={sampler.pick('add', 'mul')} --stag={tag}:any {show_dims(dims, other)}"
