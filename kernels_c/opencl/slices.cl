/* Where there are too few tiles to fill the device, SLICES work-items share one. Each sums a slice
 * of the taps and of the channels, and the slices meet in local memory. */
#include "tile.cl"

#if SLICES == 1
#define ROOM_PARAMETER
#define ROOM 0
#else
#define ROOM_PARAMETER , local ints *room
#define ROOM room
#endif

/* The kernel says which pixel is the r-th of a tile. */
INLINE pixel output_of(OFFSET tile, int r);

/* `place` is the work-item's number within its slice. */
INLINE void finish_slices(ending e, tile sums, OFFSET number, panel own, uint slice, uint place,
                          local ints *room) {
    if (SLICES == 1) {
        FINISH_TILE(e, sums, output_of(number, r), own.group, own.first_channel);
        return;
    }
    local ints(*partial)[PIXELS][TILES * ITEMS] = (local ints(*)[PIXELS][TILES * ITEMS]) room;
    UNROLL
    for (int v = 0; v < VECTORS; v++) {
        const channels c = channels_at(e, own.group, own.first_channel + v * VECTOR_STEP);
        if (v)
            barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL
        for (int r = 0; r < PIXELS; r++)
            partial[slice][r][place] = sums.at[r][v];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int r = slice; r < PIXELS; r += SLICES) {
            ints total = 0;
            UNROLL
            for (int other = 0; other < SLICES; other++)
                total += partial[other][r][place];
            finish(e, total, output_of(number, r), c);
        }
    }
}
