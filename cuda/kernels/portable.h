// What a kernel needs from the GPU, under names that also have a meaning in C.
//
// nvcc compiles the kernels for the GPU. The tests' fake driver compiles the
// same files as C (gcc -x c) and runs them with one thread per block, so a
// kernel must be right for any number of threads.
#ifndef RINGSIDE_PORTABLE_H
#define RINGSIDE_PORTABLE_H

#include <stdbool.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;

// Addresses are plain integers: they come from the host, and may lie in this
// GPU, in a peer or in pinned host memory.
typedef u64 Address;

// The unit of every bulk access.
typedef struct {
	u64 low, high;
} Vector;
#define VECTOR_BYTES 16

#define MAX_RANKS 64

// What cache_policy takes.
enum { KEEP_NORMAL, KEEP_NOT, KEEP_LONG };

#ifdef __CUDACC__
#include "portable_gpu.h"
#else
#include "portable_cpu.h"
#endif

// Waits for the kernel before this one, and then lets the next be launched. So at most two
// kernels of a stream are resident.
RS_FN void follow_previous_kernel(void) {
	await_previous_kernel();
	allow_next_kernel();
}

RS_FN u64 smaller(u64 a, u64 b) { return a < b ? a : b; }

// Stores the first bytes of a vector, for the end of a message.
RS_FN void store_bytes(Address to, Vector v, u32 bytes) {
	NO_UNROLL
	for (u32 i = 0; i < bytes; i++) {
		store_byte(to + i, (u8)((i < 8 ? v.low : v.high) >> (i % 8 * 8)));
	}
}

#endif
