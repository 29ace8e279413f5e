#include "traffic.h"

#include "packet.h"

static void describe(const PacketArgs *args, uint32_t blocks) {
	u32 receiving = 0, forwarding = 0;
	u64 peers = 0;
	for (u32 block = 0; block < blocks; block++) {
		const Header *header = (const Header *)(args->records + (u64)block * args->record_words * WORD_BYTES);
		const PacketStep *step = first_step_of(header);
		const u64 packet_bytes = (header->bytes / WORD_BYTES + 1) * VECTOR_BYTES;
		for (u32 s = 0; header->index == 0 && s < header->steps; s++) {
			const Channel *channel = channels_of(step);
			for (u32 i = 0; i < step->queues; i++, channel++) {
				fake_reads(address_of(*channel), packet_bytes);
				peers |= 1ul << peer_of(*channel);
			}
			for (u32 i = 0; i < step->targets; i++) fake_writes(address_of(*channel++), packet_bytes);
			if (step->own) fake_reads(step->own, header->bytes);
			if (step->output) fake_writes(step->output, header->bytes);
			const bool receives = step->queues;
			receiving += receives;
			forwarding += receives && step->targets;
			step = step_after(step);
		}
	}
	// A rank that hears from one peer is on a ring, whose steps follow each other.
	fake_waits(__builtin_popcountl(peers) == 1 ? receiving : waits_in_a_row(1 + (forwarding > 0), receiving, peers), PACKET_WAIT_NS);
}

TRAFFIC(run_packets_1, PacketArgs) { describe(args, blocks); }
TRAFFIC(run_packets_4, PacketArgs) { describe(args, blocks); }
