// Reductions over rows of samples: one block per row, of a whole number of warps.
#include "common.cuh"

constexpr int WARP = 32, MOST_WARPS = 32;  // threads in a warp, and warps in a block
constexpr unsigned WHOLE_WARP = 0xffffffffu;

struct Least { __device__ double operator()(double a, double b) const { return fmin(a, b); } };
struct Greatest { __device__ double operator()(double a, double b) const { return fmax(a, b); } };
struct Sum { __device__ double operator()(double a, double b) const { return a + b; } };

// Every thread of the block receives the result.
template <class Combine>
__device__ double reduce(double value, Combine combine) {
    __shared__ double per_warp[MOST_WARPS];
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    __syncthreads();  // the previous call's readers are done
    if (threadIdx.x % WARP == 0) per_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = per_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; ++warp) value = combine(value, per_warp[warp]);
    return value;
}

// One row of the (rows, LIMIT_COLUMNS) output.
struct Limits { double least, least_positive, greatest, count; };

__device__ Limits row_limits(const real* __restrict__ row, index_t n) {
    const real infinite = real(__longlong_as_double(0x7ff0000000000000LL));  // NVRTC has no <math.h>
    real least = infinite, least_positive = infinite, greatest = 0;
    int count = 0;
#pragma unroll 8
    for (index_t i = threadIdx.x; i < n; i += blockDim.x) {
        const real value = row[i];
        least = fmin(least, value);  // fmin and fmax pass over NaN
        least_positive = fmin(least_positive, value > 0 ? value : infinite);
        greatest = fmax(greatest, value);
        count += value == value;
    }
    return {reduce(least, Least()), reduce(least_positive, Least()), reduce(greatest, Greatest()), reduce(count, Sum())};
}

extern "C" __global__ void extremes(const real* __restrict__ rows, index_t n, Limits* __restrict__ out) {
    const Limits limits = row_limits(rows + blockIdx.x * n, n);
    if (threadIdx.x == 0) out[blockIdx.x] = limits;
}

// The second pass over a row finds it in the cache.
extern "C" __global__ void patch_sums(const real* __restrict__ rows, index_t n, double exponent, double tiny,
                                      index_t histogram, Limits* __restrict__ out, double* __restrict__ sums,
                                      int* __restrict__ counts) {
    __shared__ int tallies[BINS];
    for (unsigned bin = threadIdx.x; bin < BINS; bin += blockDim.x) tallies[bin] = 0;

    const real* row = rows + blockIdx.x * n;
    const Limits limits = row_limits(row, n);  // its barriers also publish the empty tallies
    const real gain = real(1 / limits.greatest);
    const real lowest = real(fmax(limits.least_positive * gain / 2, tiny));  // the least that a logarithm sees
    const real least_amplitude = real(limits.least) * gain;
    const real low = least_amplitude * least_amplitude;  // the histogram spans intensities from here to 1
    const real per_intensity = BINS / (1 - low);

    double totals[PATCH_COLUMNS] = {};  // I, ln I, I ln I, then the four powers of the base
#pragma unroll 4
    for (index_t i = threadIdx.x; i < n; i += blockDim.x) {
        if (row[i] != row[i]) continue;
        const real amplitude = row[i] * gain;
        const real intensity = amplitude * amplitude, logarithm = log(fmax(amplitude, lowest));
        const double base = base_of(amplitude, logarithm, real(exponent)), square = base * base;
        totals[0] += intensity;
        totals[1] += 2 * logarithm;
        totals[2] += intensity * 2 * logarithm;
        totals[3] += base;
        totals[4] += square;
        totals[5] += square * base;
        totals[6] += square * square;
        if (histogram) {
            const real position = (intensity - low) * per_intensity;
            const int bin = int(fmin(fmax(position, real(0)), real(BINS - 1)));
            atomicAdd(&tallies[bin], 1);
        }
    }
#pragma unroll
    for (int column = 0; column < PATCH_COLUMNS; ++column) {
        const double total = reduce(totals[column], Sum());
        if (threadIdx.x == 0) sums[index_t(blockIdx.x) * PATCH_COLUMNS + column] = total;
    }
    if (threadIdx.x == 0) out[blockIdx.x] = limits;
    if (histogram)
        for (unsigned bin = threadIdx.x; bin < BINS; bin += blockDim.x)
            counts[index_t(blockIdx.x) * BINS + bin] = tallies[bin];
}
