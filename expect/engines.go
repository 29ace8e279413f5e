package expect

import "github.com/ringside/ringside/collectives"

// An engineCost is what one of ringside's engines adds to the bytes that a
// program moves. Times are microseconds.
type engineCost struct {
	startUS float64 // once for each operation
	roundUS float64 // for each round of steps that wait for one another, link aside
	peerUS  float64 // for each peer of the busiest rank
	// share is what the engine reaches of a plain copy's rate in memory.
	share float64
	// cachedCost is the cost of a byte that was touched a moment ago, such as one
	// in a queue, where a byte of input or output costs 1.
	cachedCost float64
	// pinnedShare is what it reaches of plain copies to and from pinned memory,
	// when ranks share one PCIe link.
	pinnedShare float64
}

// costOf is the one table of the engines' constants. They describe ringside's
// own code, so they are set from its runs on one shared GPU and on the host:
// the time at 8 bytes for several counts of ranks gives the first three, and
// busbw at the largest size, against the ceiling, the others.
func costOf(engine collectives.Engine, algo collectives.Algo, protocol collectives.Protocol) engineCost {
	switch {
	case engine == collectives.HostEngine:
		return engineCost{startUS: 0.1, roundUS: 0.15, peerUS: 0.05, share: 0.95, cachedCost: 0.5}
	case engine == collectives.CopyEngine: // a round is a wait, a reduce, a copy and a signal
		return engineCost{startUS: 0.5, roundUS: 4, peerUS: 0.5, share: 0.93, cachedCost: 1, pinnedShare: 0.85}
	case protocol == collectives.Packet:
		return engineCost{startUS: 0.5, roundUS: 0.37, peerUS: 0.12, share: 0.75, cachedCost: 0.6, pinnedShare: 0.7}
	case algo == collectives.Direct:
		return engineCost{startUS: 1, roundUS: 0.75, peerUS: 0.35, share: 0.95, cachedCost: 0.6, pinnedShare: 0.95}
	default:
		return engineCost{startUS: 0.5, roundUS: 2.5, share: 0.9, cachedCost: 0.6, pinnedShare: 0.95}
	}
}

// onEachProtocol prices an algorithm on each protocol that the engine has for it. A
// run takes the faster one at each size, so each becomes a variant.
func onEachProtocol(engine collectives.Engine, algo collectives.Algo, price func(collectives.Protocol) estimate) estimate {
	if engine != collectives.KernelEngine {
		return price(collectives.Fenced)
	}
	packets := price(collectives.Packet)
	if algo.Traits().PacketsOnly || packets.unknown != "" {
		return packets
	}
	e := price(collectives.Fenced)
	packets.variants[0].times = &packets.byteTimes
	e.variants = append(e.variants, packets.variants...)
	return e
}

// hopUS is what crossing a link adds to an engine's round on one GPU, where
// [wiring.linkLatencyUS] does not apply: on the copy engine and through the host.
// The figures are from NCCL's hops (src/graph/tuning.cc), less the round itself.
func hopUS(kind pathKind, protocol collectives.Protocol) float64 {
	switch {
	case kind == withinGPU:
		return 0
	case protocol == collectives.Packet || kind == overNVLink:
		return 1
	default:
		return 3.2
	}
}
