// The packet protocol: one launch runs a rank's program with the flag in the data.
//
// A packet is two 8-byte words, each with 4 bytes of data and a flag that names
// the operation. So any bit pattern can be sent, and nothing is assumed but that
// an aligned 8-byte access is not torn. PTX promises that for volatile accesses at
// system scope, and CUDA requires it of the way to pinned host memory.
//
// A block works on one lane of the program. The same thread handles a word in all
// steps of its lane, so threads never wait for each other, only for packets.
#ifndef RINGSIDE_PACKET_H
#define RINGSIDE_PACKET_H

#include <stddef.h>

#include "move.h"
#include "spin.h"

#define WORD_BYTES 8
#define MAX_WARPS 8

// The address of a flag or of a queue's first slot, which is a multiple of 64,
// plus the rank at the other end.
typedef u64 Channel;
RS_FN Address address_of(Channel c) { return c / MAX_RANKS * MAX_RANKS; }
RS_FN u32 peer_of(Channel c) { return c % MAX_RANKS; }

// A block's record is this header, a Channel for each credit that it waits for
// and then for each that it sends, and its steps.
typedef struct {
	// How many operations have begun; a graph would freeze an argument. Each warp counts
	// for itself, and so waits for no other.
	u32 operations[MAX_WARPS];
	u32 begun; // the index of the last operation that has had its turn
	u32 bytes; // of the lane's part
	u16 index, lane_blocks;
	u8 waits, signals, steps, unused;
} Header;

// A step is followed by a Channel for each queue that it reads, and then for each
// that it writes.
typedef struct {
	Address own, output; // for slot 0, or 0 for none
	u8 queues, targets;
	u8 own_place; // how many queues are reduced before own; 255 without one
	u8 final_ranks, unused[4];
} PacketStep;

#define RECORD_WORDS 256

typedef struct {
	Watch watch;
	Address records;
	u64 offset; // of this operation's slot in the input and the output
	u32 record_words, slots, slot_bytes;
	u32 tag; // tells this program's flags from those that others left in the same memory
	u32 index; // of this operation in its batch
	u32 grids; // how many launches of this grid may be resident at once
} PacketArgs;

// What all steps of a block's operation have in common.
typedef struct {
	const PacketArgs *args;
	u32 flag, slot_offset, bytes, words;
} Pass;

RS_FN const Channel *channels_of(const PacketStep *step) { return (const Channel *)(step + 1); }

RS_FN Vector pack(u64 word, u32 flag) {
	Vector packet = {(u64)flag << 32 | (u32)word, (u64)flag << 32 | word >> 32};
	return packet;
}

RS_FN u64 unpack(Vector packet) { return (u32)packet.low | packet.high << 32; }

RS_FN u32 flag_difference(Vector packet, u32 flag) { return ((u32)(packet.low >> 32) ^ flag) | ((u32)(packet.high >> 32) ^ flag); }
RS_FN bool has_arrived(Vector packet, u32 flag) { return !flag_difference(packet, flag); }

RS_FN const Channel *waits_of(const Header *header) { return (const Channel *)(header + 1); }
RS_FN const PacketStep *first_step_of(const Header *header) { return (const PacketStep *)(waits_of(header) + header->waits + header->signals); }
RS_FN const PacketStep *step_after(const PacketStep *step) { return (const PacketStep *)(channels_of(step) + step->queues + step->targets); }

// A thread's first word, and the distance to its next, when it takes rows of them at a time.
RS_FN u32 first_word(const int rows, const Header *header) { return header->index * rows * thread_count() + thread_index(); }
RS_FN u32 word_stride(const int rows, const Header *header) { return header->lane_blocks * rows * thread_count(); }

// The word that a thread loads for a row. Past the end it repeats the last one,
// because the compiler holds back loads that have a condition.
RS_FN u32 word_to_load(const Pass *p, u32 first, int row) {
	const u32 word = first + row * thread_count();
	return word < p->words ? word : p->words - 1;
}

// Brings the words that this thread's first step will load from the rank's own buffer into the cache.
RS_FN void prefetch_own(const int rows, const Pass *p, const Header *header) {
	const Address own = first_step_of(header)->own;
	NO_UNROLL
	for (u32 first = first_word(rows, header); own && first < p->words; first += word_stride(rows, header)) {
		UNROLL
		for (int r = 0; r < rows; r++) prefetch(own + p->args->offset + word_to_load(p, first, r) * WORD_BYTES);
	}
}

// Stores a word of the output, of which bytes_left belong to the message.
RS_FN void store_output(Address to, u64 word, i32 bytes_left) {
	const Vector rest = {word, 0};
	store_word_if(bytes_left >= WORD_BYTES, to, word);
	if (bytes_left > 0 && bytes_left < WORD_BYTES) store_bytes(to, rest, bytes_left);
}

RS_FN Address record_address(const PacketArgs *a) { return a->records + (u64)block_index() * a->record_words * WORD_BYTES; }

RS_FN Address begun_address(const PacketArgs *a) { return record_address(a) + offsetof(Header, begun); }

// Launching takes as long as a small operation, so the next kernel is launched before this
// one has its turn. But kernels that wait hold multiprocessors, which a peer on the same GPU
// may need for the operation that all are waiting for. So this waits until no more than
// a->grids would be resident. If that takes long, begin_operation allows the launch instead.
#define LAUNCH_AHEAD_POLLS 2048
RS_FN void launch_ahead(const PacketArgs *a, u32 begun) {
	if (a->grids < 3 || a->index == 0) return; // for the first, begun is of another batch
	NO_UNROLL
	for (u32 polls = 0; a->index - begun > a->grids - 2; begun = load_relaxed(begun_address(a))) {
		if (++polls == LAUNCH_AHEAD_POLLS) return;
	}
	allow_next_kernel();
}

// Copies the block's record to shared memory, while the kernels before this one still run.
// Only its counts change. begin_operation loads its own afresh, and an old value of begun
// only delays a launch.
RS_FN Pass open_record(const PacketArgs *a, u64 *record) {
	NO_UNROLL
	for (u32 i = thread_index(); i < a->record_words; i += thread_count()) record[i] = load_word(record_address(a) + i * WORD_BYTES);
	sync_block();
	const Header *header = (const Header *)record;
	launch_ahead(a, header->begun);
	Pass p = {a, 0, 0, header->bytes, header->bytes ? (header->bytes + WORD_BYTES - 1) / WORD_BYTES : 1};
	return p;
}

// Sends the block's credits and waits for those that it needs. first_credit is what
// this thread has already loaded of its first.
RS_FN bool trade_credits(const PacketArgs *a, const Header *header, u32 done, u32 first_credit) {
	const Channel *waits = waits_of(header), *signals = waits + header->waits;
	NO_UNROLL
	for (u32 i = thread_index(); i < header->signals; i += thread_count()) store_relaxed(address_of(signals[i]), done + 1);
	NO_UNROLL
	for (u32 i = thread_index(); i < header->waits; i += thread_count()) {
		Spin spin = {0, 0};
		u32 credit = i == thread_index() ? first_credit : load_relaxed(address_of(waits[i]));
		for (; !reached(credit, done + 2 - a->slots); credit = load_relaxed(address_of(waits[i]))) {
			if (!keep_spinning(&spin, a->watch, peer_of(waits[i]), false)) return false;
		}
	}
	return true;
}

// Waits for the kernel before this one, and until the block may send. It also loads
// own_word from own, unless that is 0. False means give up.
RS_FN bool begin_operation(const bool may_have_credits, Pass *p, const Header *header, Address own, u64 *own_word) {
	const PacketArgs *a = p->args;
	const Address count = ready(record_address(a) + sizeof(u32) * (thread_index() / WARP));
	const bool has_credits = may_have_credits && (header->waits || header->signals);
	const Address credit = has_credits && thread_index() < header->waits ? address_of(waits_of(header)[thread_index()]) : 0;

	// The three loads overlap, so a sender's first packet leaves after one trip to memory.
	await_previous_kernel();
	const u32 done = load_relaxed(count);
	const u32 first_credit = credit ? load_relaxed(credit) : 0;
	*own_word = own ? load_word(own) : 0;
	if (thread_index() == 0) store_relaxed(begun_address(a), a->index);
	if (a->grids > 1) allow_next_kernel();
	if (has_credits && sync_block_any(!trade_credits(a, header, done, first_credit))) return false;
	sync_warp();
	if (thread_index() % WARP == 0) store_relaxed(count, done + 1);

	// A slot is rewritten every few operations, so 16 bits of the count are plenty.
	p->flag = a->tag << 16 | (done & 0xffff);
	p->slot_offset = (done & (a->slots - 1)) * a->slot_bytes;
	return true;
}

#endif
