package gpu

import (
	"github.com/docker/go-units"

	"github.com/ringside/ringside/collectives"
	"github.com/ringside/ringside/results"
	"github.com/ringside/ringside/worker/internal/pattern"
)

// A programRunner runs one of ringside's own programs.
type programRunner struct {
	*runner
	job    programJob // with the fenced program
	choice results.Choice
}

func (r programRunner) Choice() results.Choice { return r.choice }

func (r programRunner) Alternatives() []results.Choice { return r.alternatives(r.job, r.choice) }

// An engine readies a program, and says which protocol and grid it took.
type engine func(programJob) (operation, results.Choice, error)

// engineFor picks the protocol and the kernel for a job. It returns the job with
// that protocol's program.
func (d *device) engineFor(job programJob) (engine, programJob) {
	if job.Engine == collectives.CopyEngine {
		return d.copyEngine, job
	}
	if packets, ok := d.asPackets(job); ok && prefersPackets(job) {
		return d.packetKernel, packets
	}
	if d.ranks > 1 && fitsDirectKernel(job.Program) {
		return d.directKernel, job
	}
	return d.kernelEngine, job
}

// asPackets returns the job with its packet program, if it has one that fits.
func (d *device) asPackets(job programJob) (programJob, bool) {
	if job.Algo == "" || d.ranks == 1 { // plain copies, or nobody to send to
		return job, false
	}
	if d.packetPrograms[job.Program] == nil {
		spec := job.Program.Spec
		spec.Protocol = collectives.Packet
		// This cannot fail, since the same spec gave the fenced program.
		d.packetPrograms[job.Program], _ = collectives.Build(spec)
	}
	job.Program = d.packetPrograms[job.Program]
	return job, d.fitsPackets(job)
}

// The sizes at which the protocol changes, from runs on one shared H200. The trial
// corrects them for the machine at hand.
const (
	// smallestTrialBytes is where the fenced protocol may begin to win. Smaller
	// messages always go in packets, with no trial.
	smallestTrialBytes = 32 * units.KiB
	// stagedPacketBytes is low because doubled bytes cost most on PCIe.
	stagedPacketBytes = 64 * units.KiB
	// directPacketBytes is the sum over the ranks from which the direct kernel wins.
	// It pays for one fence, where other programs pay for one in each hop.
	directPacketBytes = units.MiB
	packetBytes       = 512 * units.KiB
	// gridTrialBytes is where a fenced program's grid begins to matter more than its latency.
	gridTrialBytes = 256 * units.KiB
)

// prefersPackets chooses the protocol by size, unless the job's choice fixes it.
func prefersPackets(job programJob) bool {
	bytes := pattern.MessageBytes(job.Case)
	switch {
	case job.Choice.Protocol != "":
		return job.Choice.Protocol == string(collectives.Packet)
	case job.Algo.Traits().PacketsOnly:
		return true
	case isStaged(job.Program):
		return bytes <= stagedPacketBytes
	case fitsDirectKernel(job.Program):
		return bytes*int64(job.Ranks) < directPacketBytes
	default:
		return bytes <= packetBytes
	}
}

// alternatives lists what is worth timing beside the choice that a job was given: the
// other protocol, and grids on either side. A search that asks twice covers a factor
// of 16 in the number of blocks, which is what lies between PCIe and NVLink.
func (d *device) alternatives(job programJob, taken results.Choice) (others []results.Choice) {
	bytes := pattern.MessageBytes(job.Case)
	if job.Engine != collectives.KernelEngine || job.Algo == "" || d.ranks == 1 || bytes < smallestTrialBytes {
		return nil
	}
	grid := func(blocks int, tileBytes int64) {
		others = append(others, results.Choice{Protocol: taken.Protocol, Blocks: max(blocks, 1), TileBytes: tileBytes})
	}
	if taken.Protocol == string(collectives.Packet) {
		if !job.Algo.Traits().PacketsOnly {
			others = append(others, results.Choice{Protocol: string(collectives.Fenced)})
		}
		for _, rows := range []int64{1, packetRows} {
			for _, blocks := range []int{int(d.overlappedBlocks(packetThreads)), maxBlocks} {
				grid(blocks, packetThreads*rows*wordBytes)
			}
		}
		grid(taken.Blocks/2, taken.TileBytes)
		return others
	}
	if _, fits := d.asPackets(job); fits {
		others = append(others, results.Choice{Protocol: string(collectives.Packet)})
	}
	if bytes >= gridTrialBytes {
		for _, blocks := range []int{taken.Blocks / 4, taken.Blocks / 2, 2 * taken.Blocks} {
			grid(blocks, taken.TileBytes)
		}
		grid(taken.Blocks, taken.TileBytes/2)
		grid(taken.Blocks, 2*taken.TileBytes)
		grid(taken.Blocks/2, 2*taken.TileBytes)
	}
	return others
}
