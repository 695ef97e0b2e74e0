"""The block sizes and thresholds of every planner. Cache sizes are read from the machine.

Work and costs are counted in vector multiply-adds. A plain value holds for every CPU family.
"""

import math
from typing import TypeVar

Value = TypeVar("Value")

CACHE_LINE, PAGE_BYTES = 64, 4096
LEAST_GAIN = 1.1  # A margin for the error of the costs below, in a choice between two methods.

# Tasks
TASKS_PER_THREAD = 16  # The last one to end then holds the other threads up only briefly.
FEWEST_UNEVEN_TASKS, FEWEST_EVENED_MC = 8, 18  # Fewer tasks must divide evenly, into some tiles.
LEAST_WORK_PER_THREAD = 4000  # Less is not worth waking a thread for,
LEAST_WORK_PER_CLAIM = 6000  # or claiming from the shared counter.
STEP_COST = 8000  # A further step waits for all threads, and reads what other cores wrote.

# Loops around the microkernel
FEWEST_MC = 48  # A panel's weights come from far away once for each block of pixels.
MOST_MC = 200  # Larger blocks save nothing more, and leave fewer tasks.
MOST_PLANE_MC = 768  # Except where each block begins new streams in memory.
VECTORS_FOR_LOWER_TILES = (3, 5, 9)  # Full-height tiles would leave a panel of one vector.
GROUP_PLANE_MC = 3072  # A group's own planes are short streams otherwise.
ONE_VECTOR_COST = 1.3  # In vectors, of a panel that has only one.
MOST_RAGGED_CHANNELS = 64  # More are filled up to whole steps, which allows blocks of k,
MOST_RAGGED_TERMS = 1024  # unless a sum is so short that it needs none.
MOST_LONE_RAGGED_CHANNELS = 24  # Where pixels share no taps, whole steps allow conv_by_tap.
FEW_CHANNELS = 4  # Fewer adjacent channels than this make runs that are not worth having.
ALIASING_STRIDE = 1024  # Pixels a multiple of this apart compete for the same cache sets.
WAY_BYTES = 4096  # With a multiple of this, all are in one set of L1.
SOURCE_AHEAD = 1024  # Bytes, along a plane of blocked channels: a few tiles.
MOST_EVEN_STEPS = 40  # A longer sum of one vector gains more from broadcasting pairs of words.
# Pixels that share a vector share its epilogue, which longer sums dwarf. For one output, or more.
MOST_JOINED_INPUTS = 24, 40
DOT_FOLD_COST, INTEGER_FOLD_COST = 8, 16  # conv_dot adds up the lanes of each pixel's sums.
WHOLE_PACK_COSTS = 12, 36  # For a vector of a source that is packed in a step: in L2, or beyond.
MOST_STEPS_FOR_BLOCKS = 16  # So short a sum waits for its stores, which blocks put in order.
LOW_TILE_ROWS = 2.5, 4  # The least rows that a tile costs, with weights in L2 or beyond it.
MOST_PIXELS_BY_TAP = 256
MOST_CLASS_ENTRIES = 1 << 23  # Larger tables of classes by taps cost more than padding does.

# Matrix units
FEWEST_MATRIX_ROWS, FEWEST_MATRIX_INPUTS = 4, 2  # With fewer, vectors are as fast.
MOST_STEPS_TO_SPARE_A_COPY = 2  # Against the fewest. A short step takes as long as a full one.
SLABS_LOST_PER_CLASS = 1.5  # A lone slab waits for its weights.
TRANSPOSING_STEP_COST, PAIRING_STEP_COST = 360, 130  # 32 channels by 32 pixels, for the gradient.
MOST_PACKED_PIXELS = 512  # A panel of them then stays in L1.
FEWEST_MATRIX_MC, MATRIX_MC = 64, 256  # A call fills and drains its pipeline once.
FEWEST_JOINED_PANELS = 4  # With fewer, the rows of A do not repay their way into L1.
MATRIX_TASK_FACTOR = 2  # Divides the number of tasks, since each is briefer than with vectors.
PADDING_COST = 12  # For each vector of the source that is copied.

# Matrix multiplication
KC_GRANULE = 16  # Steps. A block of k is then whole vectors of any weights, for transposing.
FEWEST_PACKING_MC, MOST_PACKING_MC = 192, 1024  # Each block of rows packs the weights again.
FEWEST_ROWS_OF_WORK = 3  # Fewer rows take as long, since they wait for the weights.
MOST_GEMV_ROWS = 32  # With more, packing the weights pays.
# It pays sooner where widening is costly, since every tile of rows does that again.
MOST_GEMV_ROWS_OF_NIBBLES, MOST_GEMV_ROWS_OF_MINIFLOATS = 10, 4
MOST_GEMV_ROWS_OF_PAIRS = 5  # Packed bf16 multiplies twice as fast, where the ISA has that.
WRITING_STEPS = 8  # So short a sum waits for stores, which like few long rows.
MOST_STEPS_ACROSS = 4, 16  # For a result in L3, and for one beyond it.
RESULT_PANELS_AHEAD = 2  # How far the lines of a result beyond the caches are fetched.
SHORTEST_STREAMED_ROW, ALONG_ROW_AHEAD = 1024, 192  # Bytes. Shorter rows fetch the next block.
GEMV_BLOCK_BYTES, MOST_GEMV_KC = 48 << 10, 128  # Short rows share pages, so a block takes more.
WEIGHTS_AHEAD, ROWS_AHEAD = 2048, 16  # How far a prefetch reaches: in bytes, or in long rows.
ALONG_K_AHEAD = 256  # Less, in bytes, where a vector of columns is read side by side.
# A prefetch past the end of a tensor finds no page, and walks the page tables each time. So one
# that fits L2 is prefetched only if it is this many times as long as the prefetch reaches.
FEWEST_FETCH_DISTANCES = 32
TRANSPOSE_COST, REREAD_COST = 8, 0.5  # For each vector of weights; the second from L2.
# matmul_dot loads more for each multiply-add than the microkernel does: from L1, or from beyond it.
DOT_SLOWDOWNS = 1.3, 1.5

# Depthwise
LEAST_FILLED_BLOCKS = 0.7  # With more padding, its bytes cost more than unaligned vectors do.
MOST_TERMS_BOUND_BY_MEMORY = 9  # With longer sums, the padding is not felt.
LONGEST_SEGMENT = 128  # Outputs of one line, between which tasks can be cut.
SHORTEST_LINE, SHORTEST_DILATED_LINE = 4, 6  # Shorter ones are mostly border.
DILATED_BAND_PIXELS = 256  # They stay in L1 while each part of their lines is taken.
SHORTEST_SCATTERED_LINE = 12  # With channels last, each pixel gives just one line of cache.
MOST_BRIEF_TAPS = 25  # With no more, a short line of integers spends its time finishing.
WIDE_ALIASING_STRIDE = 512  # As ALIASING_STRIDE, for all the pixels under a tile of dwconv_wide.
SHORTEST_EVICTING_LINE = 16  # The aliased pixels of shorter ones mostly stay in L1.
PIXELS_AHEAD = 6144  # Bytes, for tensors beyond the caches. In L3, prefetches only cost.
L3_SHARE_FOR_WALKS = 0.2  # Of a source with channels last. No prefetcher follows a walk through it.

# Blocks of results that stay in a thread's cache
FEWEST_FUSED_ROWS = 12  # Neighbouring blocks both compute the rows that they share.
PIXEL_GRANULE = 48  # Whole tiles of six or four pixels, and whole cache lines of a plane.

# conv_nchw
NCHW_MOST_PIXELS = 512  # A run of a plane that suits the prefetcher.
NCHW_FEWEST_STREAMED_PIXELS = 128  # With fewer, sums in registers are faster.
NCHW_TASKS_PER_THREAD = 6  # Fewer than elsewhere, since each has its own packing to start.
NCHW_PANELS_THAT_BALANCE = 4  # With fewer for each thread, the outputs are split instead.
NCHW_LEAST_FILLED = 0.9  # With less of its vectors in use, transposing costs less,
NCHW_MOST_INPUTS_PER_LANE = 64  # as it does with a longer reduction,
NCHW_FEWEST_DEEP_PIXELS, NCHW_MOST_DEEP_OUTPUTS = 256, 256  # if it stays in cache, or is shared.
NCHW_FEW_OUTPUT_VECTORS = 1.5  # So few outputs never repay transposing a long reduction.
NCHW_TRANSPOSE_COST = 16  # For each input and output, against a product of the two.
UNALIGNED_COST = 2  # A multiply-add whose own operand straddles two lines half the time.
NCHW_OUTPUTS_PER_GATHERED = 2  # Gathering pays where transposing moves this many times more.
NCHW_FEWEST_GRADIENT_PIXELS = 256  # The lanes of each sum must be added up.
NCHW_GRADIENT_PIXELS_PER_CHANNEL = 6  # A layer of few channels repays that sooner,
NCHW_FEWEST_GRADIENT_VECTORS = 4  # though not with less than this many vectors of pixels.

# Winograd
INPUT_POINT_COST, OUTPUT_POINT_COST = 16, 12  # A vector of one point, on its way in or out.
RESULT_COST, SUMS_COST = 8, 8  # A vector of results; one of the gradient's sums, for each block.
MEMORY_FETCH_COST = 12  # For a line of weights, beyond what it costs from L3.
SHARED_LINE_COST = 100  # A line of points that one core writes, and the others then read.
EVICTED_LINE_COST = 36  # One that its own core writes and reads, by way of a full L3.
# With fewer channels the time goes into the transforms, whose costs are the least certain.
FEW_WINOGRAD_CHANNELS, LEAST_GAIN_WITH_FEW_CHANNELS = 48, 1.5
LEAST_GAIN_WITH_SLICES = 1.3  # A stride has the source read once for each slice of the filter.
PATCHES = 48, 24, 12  # Of a task. More reuse the weights better, and fewer stay in its caches.
USABLE_L3 = 0.6  # The rest holds the data, and other programs'.
WINOGRAD_GRADIENT_CHANNELS, MOST_GRADIENT_PATCHES = 128, 64  # Of a task. More only leave L2.

# Backward weights
SPARE_REGISTERS = 4  # For a gradient, its exchanged copy, the order of that, and the bias.
MOST_DWCONV_TAPS = 5  # Their sums, two vectors each, fit 16 registers.
GRADIENT_ALIASING_STRIDE = 512  # As ALIASING_STRIDE, for the many more pixels of a block.
MOST_UNPACKED_OUTPUTS = 128  # So few do not repay packing, which a blocked layout spares.
FEWEST_ADJACENT_ROWS = 9  # More scattered rows are packed.
MOST_ROWS_IN_PLACE = 40  # For each vector. Where more tiles read diff_dst, packing it pays.
L2_BYTES_PER_BLOCK_STEP = 2048  # A few panels of diff_dst, and as many of the next block.
FEWEST_BLOCK_PIXELS = 32  # Fewer do not pay for adding to the sums.
FEWEST_BLOCK_ROWS = 12  # With fewer channels, one tap is too few rows for a block.
PACK_COST, MERGE_COST, STORE_COST = 6, 12, 6  # For each vector that is moved.
SHORTEST_STEP = 8  # Two multiply-adds a cycle, for four cycles.
TASK_COST, LEAST_BWD_WORK_PER_THREAD = 400, 8000  # A thread also needs a copy of the sums.
STRAGGLING = 0.1  # The share of a task by which the slowest thread is expected to end late.

# Memory-bound loops, in elements
LEAST_TASK = 8192  # Less is not worth handing to another thread.
STREAMING_TASKS_PER_THREAD = 8  # More would shorten the streams that the prefetcher follows.
FEWEST_WIDTHS_PER_PART = 192  # A part of a reduction costs a few passes over its width,
FEWEST_WIDTHS_PER_THREAD = 16  # and its sums cross to other cores.
FEWEST_CHANNELS_PER_THREAD, MOST_PIXELS_BY_CHANNELS = 256, 128  # For statistics of few values.
MOST_BATCHED_VALUES = 2048  # Of a channel in planes. A vector of such channels stays in L2.
CHANNELS_PER_TASK, SUMS_PER_TASK = 256, 2048  # Enough to outweigh the claim of a task.
SHORTEST_CONSTANT_RUN, SHORTEST_VARYING_RUN = 16, 64  # Shorter runs are mostly overhead.
LONGEST_REPEATED_PATTERN = 256  # A longer one makes good runs without being written out.
SHORTEST_RAGGED_RUN, FEWEST_PERIODS = 48, 8  # So does a shorter one that would seldom come round,
LONGEST_SUMMED_PERIOD = 4096  # or whose slopes and sums would leave L1.
PERIODS_PER_TASK = 16  # Each task clears its own sums of a period, which are then merged.
FEWEST_REUSES = 32  # A written-out pattern, or a copy of the sums, must serve this many runs.
FEWEST_REUSES_OF_LONG_RUNS = 128  # Runs of a quad or more gain less from a pattern.
SCRATCH_ELEMENTS = 4096  # Several passes over this many stay in L1,
LONGEST_SCRATCH = 1 << 15  # and over this many in L2.
BATCH_ELEMENTS = 2048  # The most in a batch of short rows that share a kernel's passes.
MOST_SEGMENTS, MOST_ROW_TERMS = 4096, 1 << 18  # Longer sums are cut, which keeps them accurate.
FEWEST_COLUMNS = 1024  # A task with fewer would read memory in short pieces.
SEGMENTS_AHEAD = 8  # Columns fetch the segments that they will take together next,
FAR_COLUMNS_AHEAD = 4096  # or from memory the whole block of elements that reduce.c takes next.
SHORTEST_ROW_IN_DST = 256  # A load from a shorter row's partial store would often have to wait.
FEWEST_SEGMENTS = 16  # A part with fewer would add more to merge than it saves.
# So few ragged columns are joined into whole vectors, if they and the tensor are long enough to
# repay a second reduction.
MOST_JOINED_COLUMNS, FEWEST_JOINED_TERMS, LEAST_JOINED_SIZE = 64, 16, 1 << 15
WINDOW_PASS_COSTS = 2, 5  # In loads, of storing a vector of the first pass in L1 or beyond.
# With less of its vectors in use, they are filled from several pixels. By whether there are masks.
LEAST_FILLED_PIXEL = {False: 0.7, True: 0.55}
FEWEST_COPIED_WORDS = 6  # A pixel that is only copied needs no more than this to go by itself.
MOST_VECTORS_FOR_RUNS, SHORTEST_PIXEL_RUN = 6, 6  # Wider pixels repay their own loops over taps.
FEWEST_VECTORS_OF_A_RUN = 8  # With fewer, few channels are picked from several pixels.
MOST_ARGMAX_TAPS_AT_ONCE = 12  # A second pass must also carry the taps, and break their ties.
FEWEST_SCATTERED_PIXELS = 32  # For each maximum. With fewer, its gradient is gathered in vectors.
TINY_PLANE, MOST_CROSSED_PICKS = 256, 4  # Such planes are picked from whole, with so few taps,
MOST_PICKS_OF_A_PLANE = 3200  # unless their tables would leave L1.
WINDOW_GROUP_ELEMENTS = 320  # The tables of more would crowd the data out of L1.
STREAM_ALIASING_STRIDE = 2048  # Streaming stores a multiple of this apart are 3 to 4 times slower.
REORDER_TASK, LONGEST_SPAN, BITS_PER_TASK = 4096, 2048, 1 << 14  # A few microseconds each.
REORDER_STREAM_ROWS = 256  # Of a task that takes its rows in several passes.
REORDER_AHEAD, LONGEST_CLOSE_SQUARE = 2048, 1 << 14  # Bytes. What is fetched must stay in L1.
SHORTEST_SHARED_ROW = 8192  # Bytes. In shorter results, threads prefetch each other's lines.
TRANSPOSED_ALONG, TRANSPOSED_ACROSS = 512, 32  # A task's sides: long runs suit the prefetcher.
TRANSPOSED_ACROSS_BLOCKS = 16  # Each further block of channels would be one more stream.


class _ByFamily(dict[str, Value]):
    """The value of "" is for any other family."""

    def __missing__(self, family: str) -> Value:
        return self[""]


# A stream is prefetched if its tensor takes more than this share of L3. Zen 4 follows one better
# alone, and so does Zen 5 within its caches.
L3_SHARE_FOR_PREFETCHES = _ByFamily({"": 0, "zen4": math.inf, "zen5": 0.5})
# Stores bypass L3 if the tensors take more than this share, or for kernels that mostly read.
# Up to Zen 3, the cache keeps much of a stream that outgrows it, and beats streaming stores.
L3_SHARES_FOR_STREAMS = _ByFamily(
    {
        "": (2 / 3, 2 / 3),
        "zen2": (1.5, 1.5),
        "zen3": (1.5, 1.5),
        "zen4": (0.8, 0.5),
        "zen5": (1, 2 / 3),
    }
)

# For each row of a result that threads write parts of. They prefetch each other's lines.
SHARED_ROW_COST = _ByFamily({"": 350, "zen2": 700})
# With more rows for each thread, the prefetcher runs down every panel into the next thread's rows.
MOST_WHOLE_ROWS = _ByFamily({"": 24, "zen2": MOST_MC})

# Sums up to this long wait for the lines of a result beyond the caches, unless those are fetched.
FAR_WRITING_STEPS = _ByFamily({"": 0, "zen2": 128})

# For matmul_outer, with a result in the caches or beyond them. Zen 2 follows few streams of stores.
MOST_OUTER_TERMS = _ByFamily({"": (8, 8), "zen2": (32, 64)})

# Pairs for matmul_gemv: the most rows of src, and the rows of weights that are read side by side.
# Fewer suit the prefetcher, and more spare passes over the sums. Zen 5 follows more streams.
GEMV_KC = _ByFamily({"": ((1, 8), (4, 16), (math.inf, 48)), "zen5": ((4, 32), (math.inf, 64))})
# From this many bytes of each row on, the hardware follows a cached panel better alone than with
# prefetches, and likes to go far down it.
GEMV_FOLLOWED_BYTES, GEMV_FOLLOWED_KC = _ByFamily({"": math.inf, "zen5": 256}), 256

# conv_by_tap stores and adds each tap's products: integers, or floats. On Zen 5 that costs less
# beside the low tiles that it spares, since their weights come no faster than on older CPUs.
BY_TAP_ADDING_COSTS = _ByFamily({"": (12, 6), "zen5": (3, 3)})

# So few tiles of conv_nchw read each pixel that packing would not pay. The second is for vectors of
# a whole line of cache, whose tiles Zen 5 feeds from L2 even if the planes compete for L1.
NCHW_MOST_OUTPUTS_IN_PLACE = _ByFamily({"": (32, 32), "zen5": (32, 256)})

# A convolution's tile fetches the lines that it will write, if the result outgrows L2 and this
# share of L3. It costs Zen 3 up to 15%.
L3_SHARE_FOR_RESULTS = _ByFamily({"": 0, "zen3": math.inf, "zen5": 0.5})

# Whether a window fetches the lines of its results even where they fit L2.
FETCHES_RESULTS_FROM_L2 = _ByFamily({"": True, "zen4": False, "zen5": False})

# Bytes. With pixels a multiple of this apart, tiles of pixels beat dwconv_3x3's walk.
SLIDING_ALIASING_STRIDE = _ByFamily({"": 512, "zen3": 128, "zen4": 2048, "zen5": 512})

# A line of Winograd's weights from L3, and the gain that --alg auto must expect. Zen 5 multiplies
# twice as fast, but does not fetch so. A CPU that was never measured is taken for one with a slow
# L3, as an Ice Lake has, and keeps the direct algorithm unless the gain is clear.
CACHED_FETCH_COST = _ByFamily({"": 12, "zen3": 3, "zen4": 3, "zen5": 7})
LEAST_WINOGRAD_GAIN = _ByFamily({"": 1.3, "zen3": 1.2, "zen4": 1.1, "zen5": 1.1})

# A multiply-add of half a vector, against a whole one. Zen 4 does a whole one in two halves.
HALF_VECTOR_COST = _ByFamily({"": 1, "zen4": 0.58, "zen5": 1})

# By the number of vector registers. Backward weights reads its source in place for up to this many
# panels, or the second number if its pixels compete for cache sets. The narrow tiles of 16
# registers read each pixel more often, and so pack sooner.
MOST_PANELS_IN_PLACE = {16: (8, 0), 32: (math.inf, 2)}

# Block weights
QUANTIZED_PER_TASK = 8192
MOST_BLOCK_ROWS = 512  # They share each unpacked panel.
TILES_WORTH_UNPACKING = 2

# Recurrent layers
RECURRENT_MC = 192  # Rows of the inputs' product that stay in L2 while the panels pass.
LEAST_RECURRENT_STEP = 12000  # A smaller step does not repay the wait for the other threads,
MOST_RECURRENT_STEPS = 20000  # and more would take long to plan.

# Attention. A row is one query of one head.
MOST_FEW_ROWS = 16  # More fill a panel's lanes well enough,
HEAD_SIZE_PER_FEW_ROW = 16  # and half as many do, plus one for each such part of a head.
FEWEST_ATTENTION_ROWS = 128  # Fewer would not repay a task's copy of the keys and values.
ATTENTION_TASKS_PER_THREAD = 6
MOST_KEYS_IN_A_BLOCK = 192  # Fewer would add to the results in memory more often.
BACKWARD_ATTENTION_ROWS = 96  # The length of the sums for the gradients of the keys.
FEWEST_KEYS_IN_A_PART, MOST_STREAMED_KEYS = 128, 1024


def claim_grain(tasks: int, work: float) -> int:
    """How many tasks a thread claims at once. `work` is that of all."""
    return math.ceil(LEAST_WORK_PER_CLAIM * tasks / max(work, 1))
