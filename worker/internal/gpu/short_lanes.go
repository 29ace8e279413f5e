package gpu

import (
	"slices"

	"github.com/ringside/ringside/collectives"
)

// maxShortQueues is MAX_WIDTH of packet_short.cu.
const maxShortQueues = 7

// hasShortLanes says whether packet_short.cu can run a packet program. It answers for all
// ranks, so that those which share a GPU run the same kernel.
func hasShortLanes(p *collectives.Program) bool {
	return !slices.ContainsFunc(slices.Concat(p.Lanes...), func(lane collectives.Lane) bool { return !isShort(lane) })
}

func isShort(lane collectives.Lane) bool {
	// A step that only trades credits is no part of a block's record.
	steps := slices.DeleteFunc(slices.Clone(lane), func(s collectives.Step) bool { return len(s.Reads) == 0 })
	for _, s := range steps {
		queues := countQueues(s.Reads)
		if queues > maxShortQueues || countQueues(s.Writes) > maxShortQueues || s.Final && queues == 0 {
			return false
		}
	}
	return len(steps) < 2 || len(lane) == 2 && isExchange(lane[0], lane[1])
}

// isExchange says whether one step only sends a span of the rank's own, needing no credit, and the next sends
// nothing, and reads as many queues as the first wrote and perhaps that span.
func isExchange(send, receive collectives.Step) bool {
	readsAnother := slices.ContainsFunc(receive.Reads, func(s collectives.Span) bool { return s.Buffer != collectives.Scratch && s != send.Reads[0] })
	onlySends := countQueues(send.Reads) == 0 && countQueues(send.Writes) == len(send.Writes) && len(send.Waits) == 0
	return onlySends && countQueues(receive.Reads) == len(send.Writes) && countQueues(receive.Writes) == 0 && !readsAnother
}

func countQueues(spans []collectives.Span) (n int) {
	for _, s := range spans {
		if s.Buffer == collectives.Scratch {
			n++
		}
	}
	return n
}
