// Package wire holds the messages between the launcher and its workers, as
// plain data that JSON and gob both carry.
//
// A worker is a server. The launcher sends every rank the same requests in the
// same order: one [Setup], any number of [Measure], and Finish.
// To each, a rank sends any number of replies that hold an [Activity], then
// exactly one that does not. After a [Failure] the rank exits.
package wire

import (
	"time"

	"github.com/ringside/ringside/collectives"
	"github.com/ringside/ringside/results"
)

// CPUBindings is the launcher's first message to its workers. It gets no reply.
type CPUBindings struct {
	First int     // the rank that CPUs[0] is for
	CPUs  [][]int // a rank with none stays unbound
}

// A Request has exactly one field set.
type Request struct {
	Setup   *Setup   `json:"setup,omitempty"`   // answered with Ready
	Measure *Measure `json:"measure,omitempty"` // answered with a Result for each item
	Finish  bool     `json:"finish,omitempty"`  // answered with Finished, once the device is closed
}

// A Setup opens a rank's device.
type Setup struct {
	Backend     results.Backend
	GPUs        []string      // the UUID of each rank's GPU; empty on the host backend
	BufferBytes int64         // the largest message that will be asked for
	Timeout     time.Duration // the longest that one rank waits for another; 0 is no limit
	Graphs      bool          // replay batches as graphs, which keeps launch cost out
	Jitter      time.Duration // for a soak: the longest random delay before an operation
	// Libraries lists the library algorithms (nccl, mpi...) that will be asked
	// for, so that Ready can describe them.
	Libraries []collectives.Algo
	// Groups, if set, lists the ranks of each group. Each runs its own items, and a rank in none stays idle.
	Groups [][]int
	// NodeRanks counts the ranks of all groups on this node, and Oversubscribed says that they outnumber its CPUs.
	NodeRanks      int
	Oversubscribed bool
	Seed           uint64
	Timing         TimingOptions
}

// Sampling says how much to measure of each case. A zero field takes the
// worker's default.
type Sampling struct {
	Ops        int           // operations per sample (-n); default: as many as fill SampleTime, 500 at most
	WarmupOps  int           // untimed operations before the first sample (-w); there is always one
	SampleTime time.Duration // the wanted length of a sample; default 1 ms
	Samples    int           // the wanted number of samples; default 9
	// Budget is the wall time that one case should take, filling and checking
	// included. Sampling stops early when it is spent, but not before
	// MinSamples. Default: no limit.
	Budget     time.Duration
	MinSamples int  // default 6, which a 95% interval needs
	NoCheck    bool // -c 0
	NoSearch   bool // use each case's default choice, as when timings mean nothing
	EachRank   bool // keep every rank's times too
	Stalls     bool // reply with the ranks' stalls too
	// SoakOps keeps sampling until this many operations have run, each on
	// inputs of its own. It goes with Setup.Jitter.
	SoakOps int
}

// A Measure times items, which take their samples in turns.
type Measure struct {
	Items    []Item
	Sampling Sampling
	// Sent is when the node's launcher sent the request. The reply's times count from it,
	// since a rank that is paused reads the request late. If it is zero, they count from the arrival.
	Sent time.Time `json:",omitzero"`
}

// An Item is one thing to time. Each kind of measurement has a pointer field, and
// exactly one of them is set.
type Item struct {
	Collective *Collective `json:",omitempty"`
	Copies     *CopySet    `json:",omitempty"`

	// With [Setup.Groups], Group is the one that times the item. Neighbouring items with
	// the same Turn belong to different groups, and are timed at the same time.
	Group, Turn int `json:",omitempty"`
}

// A Collective is a case, with the routes, rings and trees to run it on.
type Collective struct {
	results.Case                    // Bytes is a size that [collectives.Collective.Size] returned
	Layout       collectives.Layout // ignored when a library carries it out
	// Choice fixes the fields that it sets. If it sets none, the workers search for the fastest.
	Choice results.Choice `json:",omitzero"`
}

// A CopySet is copies of one size that all run at once. Its time is the
// slowest copy's.
type CopySet struct {
	Copies []Copy
	Bytes  int64
}

// Host stands for pinned host memory at one end of a [Copy].
const Host = -1

// A Copy is a plain transfer from one rank's input to another's output. With
// From equal to To it stays within that rank: one such copy on every rank is
// the copy floor.
type Copy struct {
	From, To int
	Engine   collectives.Engine
	Staged   bool // through the ranks' shared pinned memory; with the host, to or from that and not the driver's own
	Read     bool // the receiver issues it, not the sender
}
