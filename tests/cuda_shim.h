// Runs CUDA kernels on the CPU: one thread per CUDA thread, one block after another.
#include <algorithm>
#include <atomic>
#include <barrier>
#include <bit>
#include <cmath>
#include <deque>
#include <thread>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
using std::fmax, std::fmin, std::log, std::pow, std::sqrt;

struct Place { unsigned x; };
static thread_local Place threadIdx, blockIdx;
static Place blockDim;
static std::barrier<>* whole_block;
static std::deque<std::barrier<>> warps;
constexpr int WARP_THREADS = 32, MOST_THREADS = 1024;
static double lanes[MOST_THREADS];  // what each thread offers to a shuffle

inline void __syncthreads() { whole_block->arrive_and_wait(); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
inline void atomicAdd(int* target, int amount) { std::atomic_ref(*target) += amount; }

inline double __shfl_xor_sync(unsigned, double value, int distance) {
    lanes[threadIdx.x] = value;
    warps[threadIdx.x / WARP_THREADS].arrive_and_wait();
    value = lanes[threadIdx.x ^ distance];
    warps[threadIdx.x / WARP_THREADS].arrive_and_wait();
    return value;
}

// Arguments arrive as the driver gets them: each as 8 raw bytes.
template <class... Parameters, size_t... Numbers>
void call(void (*kernel)(Parameters...), const long long* values, std::index_sequence<Numbers...>) {
    kernel(std::bit_cast<Parameters>(values[Numbers])...);
}

// Returns how many parameters the kernel has, for the caller to check against its arguments.
template <class... Parameters>
int emulate(void (*kernel)(Parameters...), int blocks, int threads, const long long* values) {
    std::barrier<> barrier(threads);
    whole_block = &barrier;
    blockDim.x = threads;
    warps.clear();
    for (int warp = 0; warp < threads / WARP_THREADS; ++warp) warps.emplace_back(WARP_THREADS);
    std::vector<std::jthread> pool;
    for (int thread = 0; thread < threads; ++thread)
        pool.emplace_back([=] {
            threadIdx.x = thread;
            for (int block = 0; block < blocks; ++block) {
                blockIdx.x = block;
                call(kernel, values, std::index_sequence_for<Parameters...>());
                __syncthreads();
            }
        });
    return sizeof...(Parameters);
}

#define EXPORT(kernel) \
    extern "C" int emulate_##kernel(int blocks, int threads, const long long* values) { \
        return emulate(kernel, blocks, threads, values); \
    }
