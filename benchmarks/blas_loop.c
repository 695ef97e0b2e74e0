/* Prints the shortest and the median milliseconds of cblas_sgemm, for the M, K and N given. */
#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_CALLS = 100000, BUDGET_MS = 500, ALIGNMENT = 64 };

static double now_ms(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static float *filled(size_t count) {
    float *values = aligned_alloc(ALIGNMENT, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)rand() / (float)RAND_MAX - 0.5F;
    return values;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **words) {
    if (count != 4)
        return 2;
    const int m = atoi(words[1]), k = atoi(words[2]), n = atoi(words[3]);
    float *a = filled((size_t)m * k), *b = filled((size_t)k * n), *c = filled((size_t)m * n);
    static double times[MOST_CALLS];
    size_t calls = 0;
    for (const double end = now_ms() + BUDGET_MS; calls < MOST_CALLS && now_ms() < end; calls++) {
        const double start = now_ms();
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a, k, b, n, 0, c, n);
        times[calls] = now_ms() - start;
    }
    qsort(times, calls, sizeof *times, ascending);
    printf("%f %f\n", times[0], times[calls / 2]);
}
