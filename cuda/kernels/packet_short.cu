// Runs a packet program whose lanes are short, which most are with up to eight ranks.
//
// A short lane is one step, or else a step that only sends the rank's own data and a step
// that sends nothing. A small message's time is that of the instructions between a word's
// arrival and its departure, run by a lone warp. So a block picks the code for its kind of
// lane, and decodes its steps into registers, while the kernel before this one still runs.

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
RS_FN bool receive(const int width, const Pass *p, const PacketStep *step, const Route *r, u64 *word) {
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
	*word = sum;
	return true;
}

RS_FN u32 stride_of(const Header *header) { return header->lane_blocks * thread_count(); }

// For a lane with up to width queues. With two steps, it has up to as many targets.
RS_FN void run_lane(const bool two_steps, const int width, Pass *p, const Header *header) {
	const PacketStep *first = first_step_of(header), *last = two_steps ? step_after(first) : first;
	u32 word = header->index * thread_count() + thread_index();
	// A step with the most queues has no registers left to keep its targets in while it waits.
	const bool late_targets = !two_steps && width == MAX_WIDTH;
	const int early_targets = two_steps ? width : late_targets ? 0 : MAX_WIDTH;
	Route r = route_of(width, early_targets, p, first, last, word);
	NO_UNROLL
	for (u32 ahead = 0; r.own && word + ahead < p->words; ahead += stride_of(header)) prefetch(r.own + ahead * WORD_BYTES);

	u64 value;
	if (!begin_operation(!two_steps, p, header, r.own, &value)) return;
	for (;;) {
		if (two_steps) send(width, p, &r, value);
		if (width && (!r.queue_count || !receive(width, p, last, &r, &value))) return;
		if (late_targets) r = route_of(0, MAX_WIDTH, p, first, last, word);
		if (width && last->final_ranks) value = finish_word(value, last->final_ranks);
		if (!two_steps) send(MAX_WIDTH, p, &r, value);
		store_output(r.output, value, r.output_bytes);
		if ((word += stride_of(header)) >= p->words) return;
		r = route_of(width, early_targets, p, first, last, word);
		if (r.own) value = load_word(r.own);
	}
}

KERNEL(run_short_lanes, PacketArgs) {
	SHARED u64 record[RECORD_WORDS];
	Pass p = open_record(&args, record);
	const Header *header = (const Header *)record;
	const PacketStep *first = first_step_of(header);
	if (header->steps == 0) { // the block only trades credits
		u64 unused;
		begin_operation(true, &p, header, 0, &unused);
	} else if (header->steps == 1) {
		if (first->queues == 0) run_lane(false, 0, &p, header);
		else if (first->queues == 1) run_lane(false, 1, &p, header);
		else if (first->queues <= 3) run_lane(false, 3, &p, header);
		else run_lane(false, MAX_WIDTH, &p, header);
	} else {
		if (first->targets == 1) run_lane(true, 1, &p, header);
		else if (first->targets <= 3) run_lane(true, 3, &p, header);
		else run_lane(true, MAX_WIDTH, &p, header);
	}
}
