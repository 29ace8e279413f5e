package gpu

import (
	"errors"
	"fmt"
	"time"

	"github.com/ringside/ringside/collectives"
	"github.com/ringside/ringside/cuda"
	"github.com/ringside/ringside/worker/internal/backend"
)

var errTooManyCases = backend.Skip("too many cases take turns at once: choose fewer with --algo, --engine, --path, -d or -o")

var errAborted = errors.New("aborted")

// A timer times batches. It is the part that all runners share.
type timer struct {
	*device
	pacer
	sampleKernels
	queue   func(backend.Batch) error // puts a batch on the stream
	replay  bool                      // capture each batch as a graph
	gated   bool                      // keep the time that queueing takes out
	graphs  map[backend.Batch]*cuda.Graph
	mapped  []int // the peers whose arenas it holds
	delay   *cuda.Function
	align   func() error // queues a library's operation, which lines nodes up and wakes links
	failure func() error // a library's error that would keep the stream from finishing
}

func (d *device) newTimer() (t *timer, err error) {
	t = &timer{device: d, replay: d.Graphs, gated: d.Graphs, graphs: map[backend.Batch]*cuda.Graph{}}
	if t.sampleKernels, err = d.newSampleKernels(); err != nil {
		return nil, err
	}
	if t.delay, err = d.kernel("control", "delay", reduction{}); err != nil {
		return nil, err
	}
	return t, nil
}

// mapProgram maps the memory that this rank's part of a program touches.
func (t *timer) mapProgram(p *collectives.Program) error {
	var mapped, staged []int
	for _, peer := range p.Peers(t.rank) {
		if p.Layout.Route(t.rank, peer) == collectives.Staged {
			staged = append(staged, peer)
		} else {
			mapped = append(mapped, peer)
		}
	}
	return t.connect(mapped, staged, isStaged(p))
}

// connect maps arenas and staging memory. All ranks call it, and agree on
// whether any of them stages.
func (t *timer) connect(mapped, staged []int, anyStaged bool) error {
	if anyStaged {
		if err := t.openStaging(); err != nil {
			return err
		}
	}
	// When the driver refuses a peer, all ranks make room and try once more. What
	// a second refusal leaves mapped would keep NCCL from its own peers.
	for retried := false; ; retried = true {
		held := len(t.mapped)
		refusal := t.shareError(t.mapPeers(mapped, staged))
		if !backend.IsSkip(refusal) || !t.mayRunOutOfPeers() {
			return refusal
		}
		for _, peer := range t.mapped[held:] {
			t.arena.release(peer)
		}
		t.mapped = t.mapped[:held]
		if err := t.freePeers(); err != nil {
			return err
		}
		if retried {
			return refusal
		}
	}
}

func (t *timer) mapPeers(mapped, staged []int) error {
	for _, peer := range staged {
		if err := t.staging.acquire(peer); err != nil {
			return err
		}
	}
	for _, peer := range mapped {
		if !t.peerAccess[peer] {
			return fmt.Errorf("CUDA grants no peer access to rank %d; --path staged needs none", backend.RankInJob(t.Group, peer))
		}
		if err := t.arena.acquire(peer); err != nil {
			return err
		}
		t.mapped = append(t.mapped, peer)
	}
	return nil
}

// Time runs a batch after a barrier on the device, and measures it by the GPU's clock.
func (t *timer) Time(b backend.Batch) (time.Duration, error) {
	launch, err := t.launcherOf(b)
	if err != nil {
		return 0, err
	}
	if t.gated {
		t.status.store(statusGate, 0)
	} else {
		t.status.store(statusGate, 1)
	}
	err = launch()
	t.status.store(statusGate, 1)
	if err != nil {
		t.Abort() // or the barrier would wait for its deadline
		return 0, err
	}
	if err := t.finish(); err != nil {
		return 0, err
	}
	if t.replay {
		return t.readStamps()
	}
	return t.end.Since(t.start)
}

// launcherOf returns what queues a sample of the batch, capturing its graph the first time.
func (t *timer) launcherOf(b backend.Batch) (func() error, error) {
	queue := func() error { return t.queue(b) }
	if !t.replay {
		return func() error { return t.queueBetweenEvents(queue) }, nil
	}
	if t.graphs[b] == nil {
		graph, err := t.stream.Capture(func() error { return t.queueBetweenStamps(queue) })
		if err != nil {
			return nil, err
		}
		t.graphs[b] = graph
		// No rank spins on the GPU while another still builds its graph.
		if err := errors.Join(graph.Upload(t.stream), t.stream.Synchronize(), t.barrier()); err != nil {
			return nil, err
		}
	}
	return func() error {
		began := time.Now()
		defer func() { t.queueing = time.Since(began) }()
		return t.graphs[b].Launch(t.stream)
	}, nil
}

// finish waits for the stream and says whether any spin gave up.
func (t *timer) finish() error {
	for done := t.failure == nil; !done; {
		var err error
		if done, err = t.stream.Query(); err == nil {
			err = t.failure()
		}
		if err != nil {
			return err
		}
	}
	if err := t.stream.Synchronize(); err != nil {
		return err
	}
	if late := t.status.load(statusLatePeer); late != 0 {
		return fmt.Errorf("%w: nothing came from rank %d for %v", backend.ErrTimeout, backend.RankInJob(t.Group, t.localRanks()[late-1]), t.Timeout)
	}
	if t.status.load(statusAbort) != 0 {
		return errAborted
	}
	return nil
}

// jitter queues a random delay before an operation of a soak. It leaves a few in a row
// out, so that as many kernels as possible are also launched ahead while a peer is late.
func (t *timer) jitter(index int) error {
	if t.Jitter == 0 || index%(4*maxGridsOfARank) > 3*maxGridsOfARank {
		return nil
	}
	args := struct {
		state cuda.DevicePtr
		maxNS uint64
	}{t.arena.at(t.rank, delayAt), uint64(t.Jitter)}
	return t.overlapped(t.delay, blockThreads)(1, helperThreads, t.stream, bytesOf(&args))
}

func (t *timer) Close() (err error) {
	err = t.destroyMarks()
	for _, graph := range t.graphs {
		err = errors.Join(err, graph.Destroy())
	}
	for _, peer := range t.mapped {
		t.arena.release(peer)
	}
	t.arena.control.release(t)
	if t.staging != nil {
		t.staging.control.release(t)
	}
	return err
}
