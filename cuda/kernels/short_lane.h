// Faster code for the two kinds of lane that nearly all packet programs have, up to eight ranks.
//
// A small message's time is that of the instructions between a word's arrival and its
// departure, run by a lone warp. So a block picks the code for its lane, and decodes its
// steps into registers, while the kernel before this one still runs. Nothing here may
// spill: a spill makes a small operation up to a sixth slower.
#ifndef RINGSIDE_SHORT_LANE_H
#define RINGSIDE_SHORT_LANE_H

#include "packet.h"

#define MAX_WIDTH 7 // the most queues that a step may read, and the most that it may write

// What a thread does with one word. For a word past the end, that is nothing.
typedef struct {
	Address own, output;                           // of the word; own is 0 for none
	Address queues[MAX_WIDTH], targets[MAX_WIDTH]; // of its packets, in slot 0
	u32 queue_count, target_count, own_place;
	i32 output_bytes;
} Route;

RS_FN Route route_of(const int queues, const int targets, const Pass *p, const PacketStep *first, const PacketStep *last, u32 word) {
	const u64 at = p->args->offset + word * WORD_BYTES;
	const bool exists = word < p->words;
	Route r;
	r.own = exists && first->own ? first->own + at : 0;
	r.output = ready(last->output + at);
	r.output_bytes = exists && last->output ? (i32)(p->bytes - word * WORD_BYTES) : 0;
	r.target_count = exists ? first->targets : 0;
	r.queue_count = exists ? last->queues : 0;
	r.own_place = last->own_place;
	UNROLL
	for (int t = 0; t < targets; t++) r.targets[t] = ready(address_of(channels_of(first)[first->queues + t]) + word * VECTOR_BYTES);
	// Polls past the last queue repeat the first, because the compiler makes a branch of a load's condition.
	UNROLL
	for (int i = 0; i < queues; i++) r.queues[i] = ready(address_of(channels_of(last)[(u32)i < r.queue_count ? i : 0]) + word * VECTOR_BYTES);
	return r;
}

RS_FN void send(const int width, const Pass *p, const Route *r, u64 word) {
	const Vector packet = pack(word, p->flag);
	UNROLL
	for (int t = 0; t < width; t++) store_words_if((u32)t < r->target_count, r->targets[t] + p->slot_offset, packet);
}

// Waits for a packet from each of a step's queues, and reduces them with the rank's own word.
// It keeps to the step's order, so that ranks which reduce the same words get the same bits.
// False means that the thread is done: it has no word, or gave up.
RS_FN bool receive(const int width, const Pass *p, const PacketStep *step, const Route *r, u64 *word) {
	if (!r->queue_count) return false;
	const u32 count = width == 1 ? 1 : r->queue_count, own_place = r->own_place;
	Vector packets[MAX_WIDTH];
	for (Spin spin = {0, 0};;) {
		UNROLL
		for (int i = 0; i < width; i++) packets[i] = load_words(r->queues[i] + p->slot_offset);
		u32 wrong_bits = 0;
		UNROLL
		for (int i = 0; i < width; i++) wrong_bits |= flag_difference(packets[i], p->flag);
		if (!wrong_bits) break;
		if (is_quick_poll(&spin, false)) continue;
		u32 late = 0;
		UNROLL
		for (int i = 1; i < width; i++) late = has_arrived(packets[i], p->flag) ? late : i;
		if (!may_spin_on(&spin, p->args->watch, peer_of(channels_of(step)[late < count ? late : 0]))) return give_up();
	}
	u64 sum = *word;
	UNROLL
	for (int i = 0; i < width; i++) {
		const u64 with_packet = combine_words(sum, unpack(packets[i]));
		sum = i == 0 && own_place ? unpack(packets[0]) : (u32)i < count ? with_packet : sum;
		const u64 with_own = combine_words(sum, *word);
		sum = (u32)i + 1 == own_place ? with_own : sum;
	}
	*word = step->final_ranks ? finish_word(sum, step->final_ranks) : sum;
	return true;
}

// Says whether a lane is one step that run_single_step can run.
RS_FN bool is_single_step(const Header *header) {
	const PacketStep *step = first_step_of(header);
	return header->steps == 1 && step->queues <= MAX_WIDTH && step->targets <= MAX_WIDTH && (step->queues || !step->final_ranks);
}

// Runs a lane of one step, which has up to width queues.
RS_FN void run_single_step(const int width, Pass *p, const Header *header) {
	const PacketStep *step = first_step_of(header);
	const u32 stride = word_stride(1, header);
	// The widest step has no registers left to keep its targets in while it waits.
	const int kept_targets = width == MAX_WIDTH ? 0 : MAX_WIDTH;
	u32 word = first_word(1, header);
	Route r = route_of(width, kept_targets, p, step, step, word);
	prefetch_own(1, p, header);
	u64 value;
	if (!begin_operation(true, p, header, r.own, &value)) return;
	for (;;) {
		if (width && !receive(width, p, step, &r, &value)) return;
		if (!kept_targets) r = route_of(0, MAX_WIDTH, p, step, step, word);
		send(MAX_WIDTH, p, &r, value);
		store_output(r.output, value, r.output_bytes);
		if ((word += stride) >= p->words) return;
		r = route_of(width, kept_targets, p, step, step, word);
		if (r.own) value = load_word(r.own);
	}
}

// In an exchange, a step only sends the rank's own data, and needs no credit. The next sends
// nothing, and reads as many queues as the first wrote, and perhaps that data.
RS_FN bool is_exchange(const Header *header) {
	if (header->steps != 2 || header->waits || header->signals) return false;
	const PacketStep *first = first_step_of(header), *last = step_after(first);
	const bool only_sends = !first->queues && !first->output && !first->final_ranks && first->targets <= MAX_WIDTH;
	return only_sends && !last->targets && last->queues == first->targets && (!last->own || last->own == first->own);
}

// Runs an exchange with up to width peers on a thread's first word, and says whether more
// are left to do. A loop would take too many registers.
RS_FN bool begin_exchange(const int width, Pass *p, const Header *header) {
	const PacketStep *first = first_step_of(header), *last = step_after(first);
	const u32 word = first_word(1, header), stride = word_stride(1, header);
	const bool has_more = word + stride < p->words;
	const Route r = route_of(width, width, p, first, last, word);
	prefetch_own(1, p, header);
	u64 value;
	if (!begin_operation(false, p, header, r.own, &value)) return false;
	send(width, p, &r, value);
	if (!receive(width, p, last, &r, &value)) return false;
	store_output(r.output, value, r.output_bytes);
	return has_more;
}

#endif
