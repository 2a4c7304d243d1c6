// Kernels that compile as CUDA and as HIP. Each has one thread for each element.
#ifndef __HIP__
#define __shfl_xor(value, mask) __shfl_xor_sync(0xffffffff, value, mask)
#endif

typedef unsigned long long u64;

__device__ unsigned own_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Adds everything to the first output.
extern "C" __global__ void sum(const u64 *__restrict__ input, u64 *output) {
    __shared__ u64 partial[32];
    u64 value = input[own_index()];
    for (int mask = warpSize / 2; mask > 0; mask /= 2) value += __shfl_xor(value, mask);
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
    __syncthreads();
    if (threadIdx.x < blockDim.x / warpSize) atomicAdd(output, partial[threadIdx.x]);
}

struct Bytes { unsigned char at[8]; };

__device__ __noinline__ Bytes sorted(Bytes bytes, int count) {
    for (int next = 1; next < count; next++)
        for (int at = next; at > 0 && bytes.at[at - 1] > bytes.at[at]; at--) {
            unsigned char moved = bytes.at[at];
            bytes.at[at] = bytes.at[at - 1];
            bytes.at[at - 1] = moved;
        }
    return bytes;
}

extern "C" __global__ void sort_bytes(const Bytes *input, Bytes *output) {
    output[own_index()] = sorted(input[own_index()], 8);
}

extern "C" __global__ void mix(const u64 *input, u64 *output) {
    u64 value = input[own_index()];
    output[own_index()] = __umul64hi(value, value) % (value >> 40 | 1) + __popcll(value) + (long long)value / 1000;
}

extern "C" __global__ void elementary(const u64 *input, double *output) {
    double x = (input[own_index()] >> 44) / 65536.0 + 0.5;
    output[own_index()] = exp(-x) + log(x) * sin(x) + sqrt(x) + expf(-(float)x) + cosf((float)x);
}
