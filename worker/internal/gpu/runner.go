package gpu

import (
	"github.com/ringside/ringside/internal/text"
	"github.com/ringside/ringside/worker/internal/backend"
	"github.com/ringside/ringside/worker/internal/pattern"
)

// An operation queues one collective on the device's stream. index counts the
// operations of a batch, and offset is where its slot starts in both buffers.
type operation func(index int, offset int64) error

// A runner times and checks one collective.
type runner struct {
	*timer
	data    *dataKernels
	c       backend.Case
	buffers buffers
	layout  pattern.Layout
}

func (d *device) newRunner(c backend.Case, buffers buffers) (r *runner, err error) {
	bytes := pattern.MessageBytes(c)
	r = &runner{c: c, buffers: buffers, layout: pattern.NewLayout(bytes, buffers.bytes)}
	if r.layout.Slots == 0 {
		return nil, tooLarge(buffers.bytes)
	}
	if r.data, err = d.newDataKernels(); err != nil {
		return nil, err
	}
	r.timer, err = d.newTimer()
	return r, err
}

func tooLarge(fits int64) error {
	return backend.NoMemory("the GPU has no room for messages above %s", text.Size(fits))
}

// repeat makes a batch of one operation.
func (r *runner) repeat(op operation) {
	r.queue = func(b backend.Batch) error {
		return r.pace(b.Ops, func(i int) error {
			if err := r.jitter(i); err != nil {
				return err
			}
			return op(i, int64(i%b.Slots)*r.layout.StrideBytes)
		})
	}
}

func (r *runner) Slots() int { return r.layout.Slots }

func (r *runner) Fill(b backend.Batch, key uint64) error {
	return r.data.fill(pattern.ForCase(r.c, r.rank, r.buffers.bytes, b, key), b, r.buffers.input, r.buffers.output)
}

func (r *runner) Check(b backend.Batch, key uint64) (backend.Mismatch, error) {
	return r.data.check(pattern.ForCase(r.c, r.rank, r.buffers.bytes, b, key), b, r.buffers.output)
}
