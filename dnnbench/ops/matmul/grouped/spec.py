"""A grouped product, as one plain product for each group."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import BINARY, mask_bits, operand_names
from dnnbench.core.quantization import Quantizer
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.ops.matmul.spec import SLOTS, MatmulProblem
from dnnbench.spec import part_of
from dnnbench.spec.groups import Groups
from dnnbench.spec.problem import Problem
from dnnbench.spec.shrinking import smaller_dims, smaller_sizes

if TYPE_CHECKING:
    from dnnbench.core.arrays import Tensors
    from dnnbench.core.expected import Expected

_PER_COLUMN = 2


class Part(NamedTuple):
    """A group that has rows. `problem` has no layouts."""

    group: int
    rows: slice
    problem: MatmulProblem


def _of_one_matrix(each: Quantizer) -> Quantizer:
    """Without the bit of the groups. One value for a group is repeated for each column."""
    if each.argument != "wei" or each.is_single:
        return each
    return replace(each, mask=str(mask_bits(each.mask) >> 1 & 3 or _PER_COLUMN))


@dataclass(frozen=True)
class GroupedProblem(MatmulProblem):
    """The shape is MxK:GxKxN."""

    @cached_property
    def quantizers(self) -> Mapping[str, Quantizer]:
        def in_bits(each: Quantizer) -> Quantizer:
            masks = {"per_oc": 2, "per_ocic": 3}
            bits = masks.get(each.mask, 0) << (each.argument == "wei")
            return replace(each, mask=str(bits)) if bits else each

        return {name: in_bits(each) for name, each in self.attributes.quantizers()}

    @property
    def dst_dims(self) -> Dims:
        return self.shape[0][0], self.shape[1][-1]

    def fill(self, fill: str, seed: int) -> "Tensors":
        inputs: Tensors = part_of(self.driver, "grouped.reference").fill(self, fill, seed)
        return inputs

    def reference(self, inputs: "Tensors") -> "dict[str, Expected]":
        if self.is_empty:
            return super().reference(inputs)
        return dict(part_of(self.driver, "grouped.reference").reference(self, inputs))

    def parameters(self) -> dict[str, Any]:
        sizes = self.grouped.sizes
        return {"groups": len(sizes)} | {f"rows{group}": size for group, size in enumerate(sizes)}

    def _is_per_group(self, index: int) -> bool:
        """A binary post-op without a mask has one value for each group."""
        op = self.attributes.post_ops[index]
        return op.name in BINARY and not mask_bits(op.mask)

    @cached_property
    def cuts(self) -> Mapping[str, str]:
        """Whether the first dimension of each tensor counts the `rows` or the `groups`, or is 1."""
        cuts = {"src": "rows", "dst": "rows", "wei": "groups", "bias": "groups"}
        for name, each in self.quantizers.items():
            cuts[name] = cuts[each.argument] * (mask_bits(each.mask) & 1)
        for index, op in enumerate(self.attributes.post_ops):
            first, second = operand_names(index)
            cuts[first] = (
                "groups" if self._is_per_group(index) else "rows" * (mask_bits(op.mask) & 1)
            )
            cuts[second] = "rows" if op.name == "select" else cuts[first]
        return cuts

    def declare_tensors(self) -> Iterator[TensorSpec]:
        for spec in super().declare_tensors():
            is_added = self.cuts[spec.name] == "groups" and not spec.name.startswith("wei")
            yield replace(spec, dims=(self.shape[1][0], spec.dims[1])) if is_added else spec

    def of_rows(self, rows: int) -> MatmulProblem:
        """The product of one group of `rows` rows."""
        return _plain(replace(self, grouped=Groups()), rows)

    def parts(self) -> Iterator[Part]:
        sizes = self.grouped.sizes
        for group, (size, end) in enumerate(zip(sizes, accumulate(sizes), strict=True)):
            if size:
                yield Part(group, slice(end - size, end), self.of_rows(size))

    def piece(self, name: str, part: Part) -> slice:
        """Of a tensor's first dimension."""
        pieces = {"rows": part.rows, "groups": slice(part.group, part.group + 1), "": slice(None)}
        return pieces[self.cuts[name]]

    def inputs_of(self, part: Part, inputs: "Tensors") -> "Tensors":
        from numpy import broadcast_to

        own = {name: each for name, each in inputs.items() if name not in self.tensors}
        for name in inputs.keys() - own.keys():
            dims, values = part.problem.tensors[name].dims, inputs[name][self.piece(name, part)]
            own[name] = broadcast_to(values.reshape(values.shape[-len(dims) :]), dims)
        return own

    @property
    def bytes(self) -> int:
        """Without the experts that get no rows."""
        idle = self.grouped.sizes.count(0) / len(self.grouped.sizes)
        own = sum(spec.bytes for name, spec in self.tensors.items() if self.cuts[name] == "groups")
        return super().bytes - int(idle * own)

    def named_dims(self) -> dict[str, int]:
        return super().named_dims() | {"groups": len(self.grouped.sizes)}

    def descriptor_with(self, name: str, size: int) -> str:
        dims = self.named_dims() | {name: size}
        return show_dims((dims["m"], dims["k"]), (dims["groups"], dims["k"], dims["n"]))

    def _with(self, sizes: tuple[int, ...], terms: int, columns: int) -> Problem:
        shape = (sum(sizes), terms), (len(sizes), terms, columns)
        return replace(self, shape=shape, grouped=Groups(sizes))

    def smaller_shapes(self) -> Iterator[tuple[Dims, Dims]]:
        (rows, _), (groups, terms, columns), unit = *self.shape, self.unit_of_k
        for units, width in smaller_dims((terms // unit, columns)):
            yield (rows, units * unit), (groups, units * unit, width)

    def smaller(self) -> Iterator[Problem]:
        sizes, (_, *matrix) = self.grouped.sizes, self.shape[1]
        for count in smaller_sizes(len(sizes)):
            yield from (self._with(each, *matrix) for each in (sizes[:count], sizes[-count:]))
        for most in smaller_sizes(max(sizes)):
            yield self._with(tuple(min(most, size) for size in sizes), *matrix)
        yield from (each for each in Problem.smaller(self) if isinstance(each, GroupedProblem))

    def _validate_shape(self) -> None:
        (src, wei), sizes = self.shape, self.grouped.sizes
        if self.grouped.dim:
            raise Unsupported("--grouped along K is not implemented")
        if (len(src), len(wei)) != (2, 3):
            raise InputError("--grouped needs a descriptor MxK:GxKxN, with G matrices of weights")
        if len(sizes) != wei[0]:
            raise InputError(f"--grouped has {len(sizes)} groups, but wei has {wei[0]} matrices")
        if sum(sizes) != src[0]:
            raise InputError(f"the groups have {sum(sizes)} rows in all, but src has {src[0]}")
        if src[1] != wei[1]:
            raise InputError(f"src has {src[1]} columns, but wei has {wei[1]} rows")

    def validate(self) -> None:
        super().validate()
        if "bias" in self.tensors and self.bias_mask != _PER_COLUMN:
            raise Unsupported("a grouped bias has a value for each group and column: --bia_mask=2")
        for name, spec in self.tensors.items():
            layout, is_in_place = spec.layout(), name != "wei" or not spec.is_any
            splits_byte = layout.strides[0] * TYPES[spec.dtype].bits % 8 and name in SLOTS
            if layout.blocks or (splits_byte and is_in_place):
                raise Unsupported(f"{name}: groups need a plain layout, and begin at whole bytes")
        for name, each in self.quantizers.items():
            if self.cuts[name] and each.group_sizes(len(self.tensors[name].dims))[0] > 1:
                raise Unsupported(f"{name} cannot be shared by some rows or groups")


@lru_cache(maxsize=1024)
def _plain(whole: GroupedProblem, rows: int) -> MatmulProblem:
    terms, columns = whole.shape[1][1:]
    own = {name: _of_one_matrix(each) for name, each in whole.quantizers.items()}
    attributes = replace(
        whole.attributes,
        scales=tuple(each for name, each in own.items() if name.endswith("scale")),
        zero_points=tuple(each for name, each in own.items() if not name.endswith("scale")),
        post_ops=tuple(replace(op, tag=ANY) for op in whole.attributes.post_ops),
    )
    return MatmulProblem(
        ((rows, terms), (terms, columns)), whole.types,
        (ANY, ANY if whole.has_constant_weights else "ab", ANY), attributes=attributes,
        bias_option=whole.bias_option, src_quant=whole.src_quant,
    )  # fmt: skip
