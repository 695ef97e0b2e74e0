/* A work-item's sums: PIXELS pixels by VECTORS vectors of channels.
 *
 * LANES neighbouring work-items share a panel of output channels, and take its vectors in turns.
 * The weights lie by group, panel, tap, word of four input channels, part, vector and lane. */
#include "dot.cl"
#include "epilogue.cl"

#ifdef SUB_GROUP_READS
/* A block read takes one address for the whole sub-group. */
enum { LANE_STEP = 0 };
#define TILE_KERNEL CONV_KERNEL __attribute__((intel_reqd_sub_group_size(LANES)))
#else
enum { LANE_STEP = 1 };
#define TILE_KERNEL CONV_KERNEL
#endif

/* A CPU's tile fills its registers, and unrolling further would spill them. */
#ifdef DOT_PAIRS
#define STEP_LOOP _Pragma("unroll 1")
#else
#define STEP_LOOP _Pragma("unroll 8")
#endif

typedef struct {
    ints at[PIXELS][VECTORS];
} tile;

enum {
    STEP_VECTORS = VECTORS * LANES,
    VECTOR_STEP = LANES * WIDTH,
    PANEL_CHANNELS = VECTORS * VECTOR_STEP
};

/* A work-group's panels are all of one group, which has PANEL_SETS such sets of them. */
typedef struct {
    int group, first_channel;
    global const ints *weights;
} panel;

INLINE panel own_panel(global const uchar *weights, uint panel_set, uint item) {
    const uint number = panel_set * (ITEMS / LANES) + item / LANES;
    const panel own = {
        panel_set / PANEL_SETS,
        number % (PANEL_SETS * ITEMS / LANES) * PANEL_CHANNELS + item % LANES * WIDTH,
        (global const ints *)weights + (OFFSET)number * TAPS * WORDS * PARTS * STEP_VECTORS +
            item % LANES * LANE_STEP,
    };
    return own;
}

INLINE global const ints *weights_at(global const ints *own, int tap, int word) {
    return own + ((OFFSET)tap * WORDS + word) * PARTS * STEP_VECTORS;
}

INLINE ints load_weights(global const ints *step, int v) {
#ifdef SUB_GROUP_READS
    return as_int4(intel_sub_group_block_read4((global const uint *)(step + v * LANES)));
#else
    return step[v * LANES];
#endif
}

/* `output` is an expression of the pixel r. */
#define FINISH_TILE(e, sums, output, group, first_channel)                                         \
    UNROLL                                                                                         \
    for (int v = 0; v < VECTORS; v++) {                                                            \
        const channels c = channels_at(e, group, first_channel + v * VECTOR_STEP);                 \
        UNROLL                                                                                     \
        for (int r = 0; r < PIXELS; r++)                                                           \
            finish(e, (sums).at[r][v], output, c);                                                 \
    }

/* One step of the reduction. `data` is an expression of the pixel r. */
#define MULTIPLY_TILE(sums, step, data)                                                            \
    UNROLL                                                                                         \
    for (int v = 0; v < VECTORS; v++) {                                                            \
        const ints loaded = load_weights(step, v);                                                 \
        UNROLL                                                                                     \
        for (int r = 0; r < PIXELS; r++) {                                                         \
            sums.at[r][v] = add_dots(sums.at[r][v], data, loaded);                                 \
        }                                                                                          \
    }
