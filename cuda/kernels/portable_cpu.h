// The fake driver's side of portable.h: one thread is the whole block.

#include <string.h>

// What the fake driver supplies. The type and op are those that the first line
// of the module's PTX names.
typedef struct {
	u32 block, blocks;
	int dtype, op;
} FakeBlock;
const FakeBlock *fake_block(void);
void fake_yield(void);
u64 fake_now_ns(void);

#define RS_FN static inline
#define SHARED
#define UNROLL
#define NO_UNROLL
#define WARP 1

// The entry point is void name(const void *args).
#define KERNEL(name, Args) \
	static void name##_block(const Args args); \
	void name(const void *bytes) { \
		Args args; \
		memcpy(&args, bytes, sizeof args); \
		name##_block(args); \
	} \
	static void name##_block(const Args args)

#include "words.h"

RS_FN u32 thread_index(void) { return 0; }
RS_FN u32 thread_count(void) { return 1; }
RS_FN u32 block_index(void) { return fake_block()->block; }
RS_FN u32 block_count(void) { return fake_block()->blocks; }
RS_FN void sync_block(void) {}
RS_FN void sync_warp(void) {}
RS_FN bool give_up(void) { return false; }
RS_FN void finish_issuing(void) {}
RS_FN Address ready(Address a) { return a; }
RS_FN bool sync_block_any(bool mine) { return mine; }

RS_FN u32 local_increment(Address a) { return __atomic_fetch_add((u32 *)a, 1, __ATOMIC_RELAXED); }
RS_FN void local_add64(Address a, u64 v) { __atomic_fetch_add((u64 *)a, v, __ATOMIC_RELAXED); }
RS_FN void local_min64(Address a, u64 v) {
	u64 old = __atomic_load_n((u64 *)a, __ATOMIC_RELAXED);
	while (v < old && !__atomic_compare_exchange_n((u64 *)a, &old, v, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
	}
}

RS_FN u64 now_ns(void) { return fake_now_ns(); }
RS_FN void relax(u32 ns) {
	(void)ns;
	fake_yield();
}
RS_FN void await_previous_kernel(void) {}
RS_FN void allow_next_kernel(void) {}
RS_FN void prefetch(Address a) { (void)a; }
RS_FN void prefetch_range(Address a, u32 bytes) { (void)a, (void)bytes; }

RS_FN u32 load_relaxed(Address a) { return __atomic_load_n((u32 *)a, __ATOMIC_RELAXED); }
RS_FN void store_relaxed(Address a, u32 v) { __atomic_store_n((u32 *)a, v, __ATOMIC_RELAXED); }
RS_FN u32 load_acquire(Address a) { return __atomic_load_n((u32 *)a, __ATOMIC_ACQUIRE); }
RS_FN void store_release(Address a, u32 v) { __atomic_store_n((u32 *)a, v, __ATOMIC_RELEASE); }

// A GPU refuses an access that is not aligned to its size.
RS_FN void *aligned(Address a, u64 size) {
	if (a % size) __builtin_trap();
	return (void *)a;
}

RS_FN u64 load_word(Address a) { return __atomic_load_n((u64 *)aligned(a, 8), __ATOMIC_RELAXED); }
RS_FN void store_word(Address a, u64 v) { __atomic_store_n((u64 *)aligned(a, 8), v, __ATOMIC_RELAXED); }
RS_FN void store_byte(Address a, u8 v) { *(u8 *)a = v; }

RS_FN Vector load_words(Address a) {
	aligned(a, VECTOR_BYTES);
	return (Vector){load_word(a), load_word(a + 8)};
}

RS_FN void store_words(Address a, Vector v) {
	aligned(a, VECTOR_BYTES);
	store_word(a, v.low);
	store_word(a + 8, v.high);
}

RS_FN void store_word_if(u32 wanted, Address a, u64 v) {
	if (wanted) store_word(a, v);
}
RS_FN void store_words_if(u32 wanted, Address a, Vector v) {
	if (wanted) store_words(a, v);
}

RS_FN Vector load_vector(Address a) { return load_words(a); }
RS_FN void store_vector(Address a, Vector v) { store_words(a, v); }

typedef u32 Policy;
RS_FN Policy cache_policy(u32 keep) { return keep; }
RS_FN Vector load_vector_as(Address a, Policy p) {
	(void)p;
	return load_words(a);
}
RS_FN void store_vector_as(Address a, Vector v, Policy p) {
	(void)p;
	store_words(a, v);
}

RS_FN u64 combine_words(u64 a, u64 b) { return combine_each(fake_block()->dtype, fake_block()->op, a, b); }
RS_FN u64 finish_word(u64 a, u32 ranks) { return finish_each(fake_block()->dtype, fake_block()->op, a, ranks); }
