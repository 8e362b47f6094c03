// Shared by the kernels. `real` is the samples' type, chosen at compile time through REAL.
// The constants mirror layout.py, and reference.py defines what each kernel computes.

typedef REAL real;
typedef long long index_t;

constexpr int BINS = 100, PATCH_COLUMNS = 7;
constexpr int PRESENT = 0, LOGS = 1, WEIGHTED_LOG = 2, POWERS = 3;

// The quantity whose powers are summed.
__device__ inline real base_of(real amplitude, real logarithm, real exponent) {
    if (exponent == 1) return amplitude;
    if (exponent == real(0.5)) return sqrt(amplitude);
    if (exponent == 0) return logarithm;
    return pow(amplitude, exponent);
}
