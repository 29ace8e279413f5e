// The GPU's side of portable.h.
//
// No load here is the non-coherent kind (ld.global.nc), which may return stale
// data for memory that a peer writes.

#define RS_FN static __device__ __forceinline__
#define SHARED __shared__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define WARP 32

// Every kernel takes one struct, args. The bounds allow 64 registers a thread,
// which lets 1024 threads share a multiprocessor.
#define KERNEL(name, Args) extern "C" __global__ void __launch_bounds__(1024, 1) name(const Args args)

RS_FN u32 thread_index(void) { return threadIdx.x; }
RS_FN u32 thread_count(void) { return blockDim.x; }
RS_FN u32 block_index(void) { return blockIdx.x; }
RS_FN u32 block_count(void) { return gridDim.x; }
RS_FN void sync_block(void) { __syncthreads(); }
RS_FN void sync_warp(void) { __syncwarp(); }
RS_FN bool sync_block_any(bool mine) { return __syncthreads_or(mine); }

// Keeps the compiler from putting off a load until after the first use of an
// earlier one, which would take a second trip over the link.
RS_FN void finish_issuing(void) { __syncwarp(__activemask()); }

// Keeps the compiler from putting off the sums that make an address until its first use.
RS_FN Address ready(Address a) {
	asm volatile("" : "+l"(a));
	return a;
}

// Atomics are for this GPU's own memory only: PCIe peers may have none.
RS_FN u32 local_increment(Address a) {
	u32 before; // not by atom.add, whose result the compiler would wait for at once
	asm volatile("atom.global.inc.u32 %0, [%1], 0xfffffffe;" : "=r"(before) : "l"(a) : "memory");
	return before;
}
RS_FN void local_add64(Address a, u64 v) { atomicAdd((unsigned long long *)a, v); }
RS_FN void local_min64(Address a, u64 v) { atomicMin((unsigned long long *)a, v); }

RS_FN u64 now_ns(void) {
	u64 t;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t));
	return t;
}

// Stands for false in `return give_up()`, in a thread that has no barrier ahead of it. A GPU
// ends the thread here. The true that it never returns lets the compiler drop the callers' tests.
RS_FN bool give_up(void) {
	asm volatile("exit;");
	return true;
}

// Called between two polls.
RS_FN void relax(u32 ns) {
#if __CUDA_ARCH__ >= 700
	if (ns) __nanosleep(ns);
#endif
}

// A kernel that may be launched while the one before it still runs calls this
// before it relies on memory that can change. It returns when that kernel has finished.
RS_FN void await_previous_kernel(void) {
#if __CUDA_ARCH__ >= 900
	asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next kernel may be launched once every block has called this, or has ended.
RS_FN void allow_next_kernel(void) {
#if __CUDA_ARCH__ >= 900
	asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Each asks for memory to be brought into the L2 cache. That cache is coherent, so
// they may come before await_previous_kernel. A range is made of whole vectors.
RS_FN void prefetch(Address a) {
#if __CUDA_ARCH__ >= 900
	asm volatile("prefetch.global.L2 [%0];" ::"l"(a));
#endif
}

RS_FN void prefetch_range(Address a, u32 bytes) {
#if __CUDA_ARCH__ >= 900
	asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(a), "r"(bytes));
#endif
}

RS_FN u32 load_relaxed(Address a) {
	u32 v;
	asm volatile("ld.volatile.global.u32 %0, [%1];" : "=r"(v) : "l"(a) : "memory");
	return v;
}

RS_FN void store_relaxed(Address a, u32 v) {
	asm volatile("st.volatile.global.u32 [%0], %1;" ::"l"(a), "r"(v) : "memory");
}

// Acquire and release have system scope. Pascal has only the full fence.
RS_FN u32 load_acquire(Address a) {
	u32 v;
#if __CUDA_ARCH__ >= 700
	asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(v) : "l"(a) : "memory");
#else
	asm volatile("ld.volatile.global.u32 %0, [%1];\n\tmembar.sys;" : "=r"(v) : "l"(a) : "memory");
#endif
	return v;
}

RS_FN void store_release(Address a, u32 v) {
#if __CUDA_ARCH__ >= 700
	asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(a), "r"(v) : "memory");
#else
	asm volatile("membar.sys;\n\tst.volatile.global.u32 [%0], %1;" ::"l"(a), "r"(v) : "memory");
#endif
}

// Each half of these is one 8-byte access, relaxed at system scope; the two
// halves may arrive in either order.
RS_FN Vector load_words(Address a) {
	Vector v;
	asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];" : "=l"(v.low), "=l"(v.high) : "l"(a) : "memory");
	return v;
}

RS_FN void store_words(Address a, Vector v) {
	asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(a), "l"(v.low), "l"(v.high) : "memory");
}

RS_FN u64 load_word(Address a) {
	u64 v;
	asm volatile("ld.global.cg.u64 %0, [%1];" : "=l"(v) : "l"(a) : "memory");
	return v;
}

RS_FN void store_word(Address a, u64 v) { asm volatile("st.global.u64 [%0], %1;" ::"l"(a), "l"(v) : "memory"); }

// Stores with a condition, of which the compiler would otherwise make a branch.
#define IF_FIRST_OPERAND(instruction) "{\n.reg .pred p;\nsetp.ne.u32 p, %0, 0;\n@p " instruction "\n}"

RS_FN void store_word_if(u32 wanted, Address a, u64 v) { asm volatile(IF_FIRST_OPERAND("st.global.u64 [%1], %2;")::"r"(wanted), "l"(a), "l"(v) : "memory"); }

RS_FN void store_words_if(u32 wanted, Address a, Vector v) {
	asm volatile(IF_FIRST_OPERAND("st.volatile.global.v2.u64 [%1], {%2, %3};")::"r"(wanted), "l"(a), "l"(v.low), "l"(v.high) : "memory");
}

RS_FN void store_byte(Address a, u8 v) { asm volatile("st.global.u8 [%0], %1;" ::"l"(a), "r"((u32)v) : "memory"); }

RS_FN Vector load_vector(Address a) {
	Vector v;
	asm volatile("ld.global.cg.v2.u64 {%0, %1}, [%2];" : "=l"(v.low), "=l"(v.high) : "l"(a) : "memory");
	return v;
}

RS_FN void store_vector(Address a, Vector v) {
	asm volatile("st.global.v2.u64 [%0], {%1, %2};" ::"l"(a), "l"(v.low), "l"(v.high) : "memory");
}

// A Policy tells the L2 cache whether a line is worth keeping.
typedef u64 Policy;

#if __CUDA_ARCH__ >= 900
RS_FN Policy cache_policy(u32 keep) {
	Policy p;
	if (keep == KEEP_NOT) {
		asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(p));
	} else if (keep == KEEP_LONG) {
		asm("createpolicy.fractional.L2::evict_last.b64 %0;" : "=l"(p));
	} else {
		asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(p));
	}
	return p;
}

RS_FN Vector load_vector_as(Address a, Policy p) {
	Vector v;
	asm volatile("ld.global.cg.L2::cache_hint.v2.u64 {%0, %1}, [%2], %3;" : "=l"(v.low), "=l"(v.high) : "l"(a), "l"(p) : "memory");
	return v;
}

RS_FN void store_vector_as(Address a, Vector v, Policy p) {
	asm volatile("st.global.L2::cache_hint.v2.u64 [%0], {%1, %2}, %3;" ::"l"(a), "l"(v.low), "l"(v.high), "l"(p) : "memory");
}
#else
RS_FN Policy cache_policy(u32 keep) { return 0; }
RS_FN Vector load_vector_as(Address a, Policy p) { return load_vector(a); }
RS_FN void store_vector_as(Address a, Vector v, Policy p) { store_vector(a, v); }
#endif

// The reduction of two words of packed elements, and its last step. The loader
// (worker/internal/gpu/ptx.go) replaces each marker with the code of one type and
// op from reductions.cu, so one copy of a kernel serves them all. A function would do,
// but the driver's compiler does not inline calls.
RS_FN u64 combine_words(u64 a, u64 b) {
	asm("{\n.reg .b64 word, other;\nmov.b64 word, %0;\nmov.b64 other, %1;\n// @combine\nmov.b64 %0, word;\n}" : "+l"(a) : "l"(b));
	return a;
}

RS_FN u64 finish_word(u64 a, u32 ranks) {
	asm("{\n.reg .b64 word;\n.reg .b32 ranks;\nmov.b64 word, %0;\nmov.b32 ranks, %1;\n// @finish\nmov.b64 %0, word;\n}" : "+l"(a) : "r"(ranks));
	return a;
}
