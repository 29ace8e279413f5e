// The kernels of the packet protocol, and the code that runs any lane step by step.

#include "packet.h"
#include "short_lane.h"

RS_FN u64 load_own(const Pass *p, const PacketStep *step, u32 word) { return load_word(step->own + p->args->offset + word * WORD_BYTES); }

// Sends rows of values to the step's targets, and then stores them in its output.
RS_FN void deliver(const int rows, const Pass *p, const PacketStep *step, u32 first, u64 *values) {
	if (step->final_ranks) {
		UNROLL
		for (int r = 0; r < rows; r++) values[r] = finish_word(values[r], step->final_ranks);
	}
	const Channel *targets = channels_of(step) + step->queues;
	NO_UNROLL
	for (u32 t = 0; t < step->targets; t++) {
		const Address slot = address_of(targets[t]) + p->slot_offset;
		UNROLL
		for (int r = 0; r < rows; r++) {
			const u32 word = first + r * thread_count();
			if (r == 0 || word < p->words) store_words(slot + word * VECTOR_BYTES, pack(values[r], p->flag));
		}
	}
	if (!step->output) return;
	UNROLL
	for (int r = 0; r < rows; r++) {
		const u32 at = (first + r * thread_count()) * WORD_BYTES;
		store_output(step->output + p->args->offset + at, values[r], (i32)(p->bytes - at));
	}
}

// Waits for one packet on behalf of a whole warp. That costs a trip to memory, which
// pays in a large grid: there the idle steps' polls would slow the busy ones down.
RS_FN bool await_packet(const Pass *p, Channel source, u32 word) {
	const Address packet = address_of(source) + p->slot_offset + word * VECTOR_BYTES;
	for (Spin spin = {0, 0}; !has_arrived(load_words(packet), p->flag);) {
		if (!keep_spinning(&spin, p->args->watch, peer_of(source), false)) return false;
	}
	return true;
}

// Runs a step that reads one queue, and perhaps the rank's own buffer.
RS_FN bool forward(const int rows, const Pass *p, const PacketStep *step, u32 first) {
	const bool own_first = step->own_place == 0, reduces = step->own;
	const Channel source = channels_of(step)[0];
	const Address slot = address_of(source) + p->slot_offset;
	u64 own[4], values[4];
	UNROLL
	for (int r = 0; r < rows; r++) own[r] = reduces ? load_own(p, step, word_to_load(p, first, r)) : 0;
	for (Spin spin = {0, 0};;) {
		Vector packets[4];
		UNROLL
		for (int r = 0; r < rows; r++) packets[r] = load_words(slot + word_to_load(p, first, r) * VECTOR_BYTES);
		bool arrived = true;
		UNROLL
		for (int r = 0; r < rows; r++) {
			arrived &= has_arrived(packets[r], p->flag);
			values[r] = unpack(packets[r]);
		}
		if (arrived) break;
		if (!keep_spinning(&spin, p->args->watch, peer_of(source), false)) return false;
		if (rows > 1 && !await_packet(p, source, word_to_load(p, first / WARP * WARP, rows - 1))) return false;
	}
	if (reduces) {
		UNROLL
		for (int r = 0; r < rows; r++) values[r] = combine_words(own_first ? own[r] : values[r], own_first ? values[r] : own[r]);
	}
	deliver(rows, p, step, first, values);
	return true;
}

// More would make the kernels spill registers, for 16-bit types.
#define QUEUES_AT_ONCE 4

// Runs a step with several queues, polling a few of them at once. It reduces them in
// their order, so that ranks which reduce the same words get the same bits.
RS_FN bool reduce_queues(const Pass *p, const PacketStep *step, u32 word) {
	const Channel *queues = channels_of(step);
	const u32 count = step->queues, offset = p->slot_offset + word * VECTOR_BYTES;
	const u64 own = step->own ? load_own(p, step, word) : 0;
	u64 sum = own;
	NO_UNROLL
	for (u32 base = 0; base < count; base += QUEUES_AT_ONCE) {
		u64 values[QUEUES_AT_ONCE];
		const u32 wanted = count - base < QUEUES_AT_ONCE ? (1u << (count - base)) - 1 : (1u << QUEUES_AT_ONCE) - 1; // a bit for each queue
		for (Spin spin = {0, 0};;) {
			Vector packets[QUEUES_AT_ONCE];
			UNROLL
			for (int i = 0; i < QUEUES_AT_ONCE; i++) {
				packets[i] = pack(0, p->flag);
				if (wanted >> i & 1) packets[i] = load_words(address_of(queues[base + i]) + offset);
			}
			int late = -1;
			UNROLL
			for (int i = 0; i < QUEUES_AT_ONCE; i++) {
				if (!has_arrived(packets[i], p->flag)) late = i;
				values[i] = unpack(packets[i]);
			}
			if (late < 0) break;
			if (!keep_spinning(&spin, p->args->watch, peer_of(queues[base + late]), false)) return false;
		}
		UNROLL
		for (int i = 0; i < QUEUES_AT_ONCE; i++) {
			if (base + i < count) sum = base + i || step->own_place == 0 ? combine_words(sum, values[i]) : values[i];
			if (base + i + 1 == step->own_place) sum = combine_words(sum, own);
		}
	}
	deliver(1, p, step, word, &sum);
	return true;
}

// Runs a step on rows words, which lie a block's width apart. own_word is the first
// of them in the step's own buffer, if it has been loaded.
RS_FN bool run_step(const int rows, const Pass *p, const PacketStep *step, u32 first, bool loaded, u64 own_word) {
	if (step->queues == 1) return forward(rows, p, step, first);
	if (step->queues == 0) {
		u64 values[4];
		UNROLL
		for (int r = 0; r < rows; r++) values[r] = loaded && r == 0 ? own_word : load_own(p, step, word_to_load(p, first, r));
		deliver(rows, p, step, first, values);
		return true;
	}
	NO_UNROLL
	for (u32 r = 0, word = first; r < rows && word < p->words; r++, word += thread_count()) {
		if (!reduce_queues(p, step, word)) return false;
	}
	return true;
}

// Begins the operation for any lane. own_word is as for run_step.
RS_FN bool begin_steps(const int rows, Pass *p, const Header *header, u64 *own_word) {
	const PacketStep *step = first_step_of(header);
	const u32 start = first_word(rows, header);
	const bool only_sends = header->steps && step->queues == 0 && start < p->words;
	if (header->steps) prefetch_own(rows, p, header);
	return begin_operation(true, p, header, only_sends ? step->own + p->args->offset + start * WORD_BYTES : 0, own_word);
}

// Runs a lane's steps on a thread's words, of which it may have done the first already.
RS_FN void run_steps(const int rows, const Pass *p, const Header *header, bool first_is_done, u64 own_word) {
	const u32 steps = header->steps, start = first_word(rows, header), stride = word_stride(rows, header);
	NO_UNROLL
	for (u32 first = first_is_done ? start + stride : start; first < p->words; first += stride) {
		const PacketStep *step = first_step_of(header);
		NO_UNROLL
		for (u32 s = 0; s < steps; s++, step = step_after(step)) {
			if (!run_step(rows, p, step, first, s == 0 && first == start, own_word)) return;
		}
	}
}

// For small messages, with one word for a thread at a time.
KERNEL(run_packets_1, PacketArgs) {
	SHARED u64 record[RECORD_WORDS];
	Pass p = open_record(&args, record);
	const Header *header = (const Header *)record;
	const PacketStep *step = first_step_of(header);
	if (is_single_step(header)) {
		if (step->queues == 0) run_single_step(0, &p, header);
		else if (step->queues == 1) run_single_step(1, &p, header);
		else if (step->queues <= 3) run_single_step(3, &p, header);
		else run_single_step(MAX_WIDTH, &p, header);
		return;
	}
	const bool exchanges = is_exchange(header);
	u64 own_word = 0;
	bool goes_on;
	if (!exchanges) goes_on = begin_steps(1, &p, header, &own_word);
	else if (step->targets == 1) goes_on = begin_exchange(1, &p, header);
	else if (step->targets <= 3) goes_on = begin_exchange(3, &p, header);
	else goes_on = begin_exchange(MAX_WIDTH, &p, header);
	if (goes_on) run_steps(1, &p, header, exchanges, own_word);
}

// For larger ones.
KERNEL(run_packets_4, PacketArgs) {
	SHARED u64 record[RECORD_WORDS];
	Pass p = open_record(&args, record);
	const Header *header = (const Header *)record;
	u64 own_word;
	if (begin_steps(4, &p, header, &own_word)) run_steps(4, &p, header, false, own_word);
}
