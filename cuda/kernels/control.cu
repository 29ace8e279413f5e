// Kernels that do not depend on the element type.

#include "spin.h"

// More words of the status page; each arrival has a cache line to itself.
enum { STATUS_GATE = 64, STATUS_ARRIVALS = 128, ARRIVAL_STRIDE = 64 };

typedef struct {
	Watch watch;
	u64 gate_ns;
	Address barriers; // how many this rank has passed; a graph would freeze an argument
	u32 rank, ranks, wakes, unused;
	Address pages[MAX_RANKS];
	Address wake[MAX_RANKS]; // memory of peers that nothing reads
} BarrierArgs;

// A GPU spreads addresses over its NVLinks, so writes to this many lines of a peer
// pass over all of them.
#define WAKE_LINES 256
#define WAKE_STRIDE (23 * 128)

RS_FN void arrive(const BarrierArgs *a, u32 count) {
	sync_block();
	for (u32 p = thread_index(); p < a->ranks; p += thread_count()) {
		store_release(a->pages[p] + STATUS_ARRIVALS + ARRIVAL_STRIDE * a->rank, count);
	}
}

RS_FN Address arrival_of(const BarrierArgs *a, u32 rank) { return a->watch.status + STATUS_ARRIVALS + ARRIVAL_STRIDE * rank; }

// Opens a sample. It first waits until the host has queued the whole batch, so
// that queueing is not timed. That wait is short and may end unmet, since a
// host that finds the stream full cannot go on until the stream does.
//
// The ranks then meet twice. The first wait may be long enough for the links to
// fall asleep. The second follows the writes that wake them, and finds all ranks
// already there, so they leave it at nearly the same moment.
KERNEL(barrier, BarrierArgs) {
	const u32 count = load_relaxed(args.barriers) + 2;
	if (thread_index() == 0) {
		const u64 start = now_ns();
		while (!load_relaxed(args.watch.status + STATUS_GATE) && now_ns() - start < args.gate_ns) relax(0);
	}
	arrive(&args, count - 1);
	if (thread_index() == 0) store_relaxed(args.barriers, count);
	for (u32 p = thread_index(); p < args.ranks; p += thread_count()) await_flag(arrival_of(&args, p), count - 1, args.watch, p, false);
	sync_block();

	for (u32 i = thread_index(); i < args.wakes * WAKE_LINES; i += thread_count()) {
		store_relaxed(args.wake[i / WAKE_LINES] + i % WAKE_LINES * WAKE_STRIDE, count);
	}
	arrive(&args, count);
	for (u32 p = thread_index(); p < args.ranks; p += thread_count()) {
		Spin spin = {0, 0};
		while (!reached(load_relaxed(arrival_of(&args, p)), count) && keep_spinning(&spin, args.watch, p, false)) {
		}
	}
}

typedef struct {
	Address to;
} StampArgs;

// Each notes the time at which the kernel before it has finished.
RS_FN void stamp(Address to) {
	follow_previous_kernel();
	if (thread_index() == 0) store_word(to, now_ns());
}
KERNEL(stamp_start, StampArgs) { stamp(args.to); }
KERNEL(stamp_end, StampArgs) { stamp(args.to); }

// In operation n, counted from 0, the flag is set to or awaited at n*per_operation+value.
typedef struct {
	Address flag;
	u32 per_operation, value, peer, unused;
} Mark;

#define MAX_MARKS 16

typedef struct {
	Watch watch;
	Address operations; // how many have finished
	u32 signals, waits, ends_operation, unused;
	Mark marks[MAX_MARKS]; // signals, then waits
} ExchangeArgs;

// Runs between two rounds of the copy engine. It signals that the earlier round
// is done, and waits for what the later round needs.
KERNEL(exchange, ExchangeArgs) {
	const u32 n = load_relaxed(args.operations);
	for (u32 i = thread_index(); i < args.signals; i += thread_count()) {
		store_release(args.marks[i].flag, n * args.marks[i].per_operation + args.marks[i].value);
	}
	sync_block();
	for (u32 i = args.signals + thread_index(); i < args.signals + args.waits; i += thread_count()) {
		await_flag(args.marks[i].flag, n * args.marks[i].per_operation + args.marks[i].value, args.watch, args.marks[i].peer, false);
	}
	if (args.ends_operation && thread_index() == 0) store_relaxed(args.operations, n + 1);
}

typedef struct {
	Address state; // of the random numbers
	u64 max_ns;
} DelayArgs;

// Holds the stream for a random time, which changes with each replay.
KERNEL(delay, DelayArgs) {
	follow_previous_kernel();
	if (thread_index() > 0) return;
	const u64 state = load_word(args.state) * 6364136223846793005u + 1442695040888963407u;
	store_word(args.state, state);
	const u64 start = now_ns(), ns = (state >> 32) % args.max_ns;
	while (now_ns() - start < ns) relax(0);
}

typedef struct {
	Address from, to;
	u64 bytes;
	Address back_from, back_to; // of a second copy, or 0
	u32 keep, unused;           // of what the first one reads
} CopyArgs;

// A plain copy, with any grid. A second copy in the other direction keeps step
// with the first: on PCIe, writes that ran free would hold up the reads' requests
// and finish early.
KERNEL(copy, CopyArgs) {
	const Policy policy = cache_policy(args.keep);
	const u64 row = (u64)thread_count() * VECTOR_BYTES, whole = args.bytes / VECTOR_BYTES * VECTOR_BYTES;
	NO_UNROLL
	for (u64 at = block_index() * row + thread_index() * VECTOR_BYTES; at < whole; at += block_count() * row) {
		Vector back = {0, 0};
		if (args.back_from) back = load_vector(args.back_from + at);
		store_vector(args.to + at, load_vector_as(args.from + at, policy));
		if (args.back_from) store_vector(args.back_to + at, back);
	}
	if (whole < args.bytes && block_index() == 0 && thread_index() == 0) {
		store_bytes(args.to + whole, load_vector(args.from + whole), (u32)(args.bytes - whole));
		if (args.back_from) store_bytes(args.back_to + whole, load_vector(args.back_from + whole), (u32)(args.bytes - whole));
	}
}
