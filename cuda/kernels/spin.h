// Waiting for a peer. Every spin ends on the abort flag or at a deadline.
#ifndef RINGSIDE_SPIN_H
#define RINGSIDE_SPIN_H

#include "portable.h"

// The words of a rank's status page, which is pinned host memory.
enum {
	STATUS_ABORT = 0,     // set by the host or by a spin that timed out; never cleared
	STATUS_LATE_PEER = 4, // 1 + the rank that such a spin was waiting for
};

typedef struct {
	Address status;
	u64 timeout_ns;
} Watch;

typedef struct {
	u32 polls;
	u64 since_ns;
} Spin;

// The status page is a PCIe round trip away, so it is read only this rarely.
#define POLLS_PER_STATUS_READ 256

// A patient wait sleeps between polls after this many. Thousands of eager
// pollers slow down the blocks that still move data, but the shortest sleep takes
// microseconds, which a wait in a pipeline cannot afford.
#define EAGER_POLLS 48
#define SLEEP_NS 1000

// Counts a poll that failed, and says whether the next may follow without asking may_spin_on.
RS_FN bool is_quick_poll(Spin *spin, bool patient) {
	relax(patient && spin->polls >= EAGER_POLLS ? SLEEP_NS : 0);
	return ++spin->polls % POLLS_PER_STATUS_READ;
}

// Looks at the abort flag and the deadline.
RS_FN bool may_spin_on(Spin *spin, Watch watch, u32 peer) {
	if (load_relaxed(watch.status + STATUS_ABORT)) return false;
	u64 now = now_ns();
	// The timer is a wall clock, which may be set back.
	if (spin->since_ns == 0 || now < spin->since_ns) spin->since_ns = now;
	if (now - spin->since_ns < watch.timeout_ns) return true;
	store_relaxed(watch.status + STATUS_LATE_PEER, peer + 1);
	store_relaxed(watch.status + STATUS_ABORT, 1);
	return false;
}

// Called after a poll that failed; false means give up.
RS_FN bool keep_spinning(Spin *spin, Watch watch, u32 peer, bool patient) { return is_quick_poll(spin, patient) || may_spin_on(spin, watch, peer); }

// Counters wrap, so they are compared by their difference.
RS_FN bool reached(u32 counter, u32 target) { return (i32)(counter - target) >= 0; }

// Waits, with acquire order, until a flag that peer writes has reached target.
RS_FN bool await_flag(Address flag, u32 target, Watch watch, u32 peer, bool patient) {
	Spin spin = {0, 0};
	while (!reached(load_acquire(flag), target)) {
		if (!keep_spinning(&spin, watch, peer, patient)) return false;
	}
	return true;
}

#endif
