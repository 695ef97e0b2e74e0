/* The few values for each channel that lie between a group normalization's two passes. */
#include <math.h>

#include "norm/norm_api.h"
#include "simd/simd.h"

/* A group's number in all and in its image, and where its first channel is: among the channels, the
 * sums and the factors. */
typedef struct {
    int64_t index, image, group, channel, sums, factors;
} group_place;

INLINE group_place place_of(const gnorm_args *args, int64_t image, int64_t group) {
    const int64_t channel = group * args->group_channels;
    return (group_place){image * args->groups + group,
                         image,
                         group,
                         channel,
                         image * args->image_sums + group * args->members,
                         image * args->image_factors + channel};
}

INLINE group_place first_place(const gnorm_args *args, int64_t task) {
    return place_of(args, args->cuts[task] / args->groups, args->cuts[task] % args->groups);
}

INLINE group_place next_place(const gnorm_args *args, group_place at) {
    return at.group + 1 < args->groups ? place_of(args, at.image, at.group + 1)
                                       : place_of(args, at.image + 1, 0);
}

/* Moves all sums to one pivot. In double, any of their own pivots is near enough. */
INLINE void merge_moments(const gnorm_args *args, int64_t first, double inverse_size, float *mean,
                          float *variance) {
    const int64_t plane = args->parts * args->results;
    const double pivot = args->sums[first];
    double sum = 0, squares = 0;
    for (int64_t part = 0; part < args->parts; part++) {
        const float *own = args->sums + part * args->results + first;
        const double count = (double)args->counts[part];
        for (int64_t i = 0; i < args->members; i++) {
            const double shift = own[i] - pivot, moved = own[plane + i] + count * shift;
            sum += moved;
            squares += own[2 * plane + i] + shift * (own[plane + i] + moved);
        }
    }
    const double offset = sum * inverse_size;
    const double spread = squares * inverse_size - offset * offset;
    *mean = (float)(pivot + offset);
    *variance = spread < 0 ? 0 : (float)spread;
}

void gnorm_forward_factors(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const gnorm_args args = *(const gnorm_args *)raw;
    const double inverse_size = 1 / (double)args.group_size;
    for (group_place at = first_place(&args, task); at.index < args.cuts[task + 1];
         at = next_place(&args, at)) {
        const int64_t index = at.index;
        if (args.sums)
            merge_moments(&args, at.sums, inverse_size, &args.mean[index], &args.variance[index]);
        const float mean = args.mean[index], gain = 1 / sqrtf(args.variance[index] + args.epsilon);
        int64_t c = 0;
        for (; c + LANES <= args.group_channels; c += LANES) {
            vf_store(args.centres + at.factors + c, vf_splat(mean));
            vf_store(args.gains + at.factors + c, gain * vf_load(args.scale + at.channel + c));
            vf_store(args.shifts + at.factors + c, vf_load(args.shift + at.channel + c));
        }
        for (; c < args.group_channels; c++) {
            args.centres[at.factors + c] = mean;
            args.gains[at.factors + c] = gain * args.scale[at.channel + c];
            args.shifts[at.factors + c] = args.shift[at.channel + c];
        }
    }
}

void gnorm_backward_factors(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const gnorm_args args = *(const gnorm_args *)raw;
    for (group_place at = first_place(&args, task); at.index < args.cuts[task + 1];
         at = next_place(&args, at)) {
        const int64_t index = at.index;
        const float gain = 1 / sqrtf(args.variance[index] + args.epsilon);
        float offset = 0, slope = 0;
        for (int64_t c = 0; c < args.group_channels; c++) {
            float gradients = 0, products = 0;
            for (int64_t part = 0; part < args.parts; part++) {
                gradients += args.sums[part * args.results + at.sums + c];
                products += args.sums[(args.parts + part) * args.results + at.sums + c];
            }
            args.diff_shift[index * args.group_channels + c] = gradients;
            args.diff_scale[index * args.group_channels + c] = products * gain;
            offset += args.scale[at.channel + c] * gradients;
            slope += args.scale[at.channel + c] * (products * gain);
        }
        const float share = -gain / (float)args.group_size;
        for (int64_t c = 0; c < args.group_channels; c++) {
            args.shifts[at.factors + c] = offset * share;
            args.slopes[at.factors + c] = slope * share * gain;
        }
    }
}
