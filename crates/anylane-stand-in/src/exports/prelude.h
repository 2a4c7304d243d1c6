// HIP's names in terms of CUDA's. In a wave of 64, the interpreter lets shfl.sync.idx read any lane.
#define __HIP__ 1
#define __HIPCC__ 1
#define __HIPCC_RTC__ 1
#define __HIP_DEVICE_COMPILE__ 1
#define __HIP_PLATFORM_AMD__ 1
#define warpSize __AMDGCN_WAVEFRONT_SIZE__

__device__ inline int __lane_id() {
    return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize;
}

template <typename T> __device__ inline T __stand_in_read_lane(T value, int lane) {
    unsigned words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
    for (unsigned &word : words)
        asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(word) : "r"(lane) : "memory");
    memcpy(&value, words, sizeof(T));
    return value;
}

template <typename T> __device__ inline T __stand_in_shfl(T value, int lane, int width = warpSize) {
    return __stand_in_read_lane(value, (__lane_id() & -width) + (lane & (width - 1)));
}

template <typename T> __device__ inline T __stand_in_shfl_xor(T value, int mask, int width = warpSize) {
    int self = __lane_id();
    return __stand_in_read_lane(value, (self ^ mask) < (self & -width) + width ? self ^ mask : self);
}

template <typename T> __device__ inline T __stand_in_shfl_down(T value, unsigned delta, int width = warpSize) {
    int self = __lane_id();
    return __stand_in_read_lane(value, (self & (width - 1)) + delta < width ? self + delta : self);
}

template <typename T> __device__ inline T __stand_in_shfl_up(T value, unsigned delta, int width = warpSize) {
    int self = __lane_id();
    return __stand_in_read_lane(value, (self & (width - 1)) >= delta ? self - delta : self);
}

#define __shfl __stand_in_shfl
#define __shfl_xor __stand_in_shfl_xor
#define __shfl_down __stand_in_shfl_down
#define __shfl_up __stand_in_shfl_up
#line 1
