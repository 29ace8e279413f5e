package gpu

import (
	"unsafe"

	"github.com/ringside/ringside/collectives"
	"github.com/ringside/ringside/cuda"
	"github.com/ringside/ringside/worker/internal/pattern"
)

// Limits and units of the kernels; see cuda/kernels.
const (
	maxRanks    = 64
	maxBlocks   = 1024 // of a kernel that counts epochs
	warpThreads = 32
	vectorBytes = 16
	lineBytes   = 128
	// blockThreads is the size of a block, unless a kernel has reason for another.
	blockThreads = 256
	// helperThreads is the block of a kernel that needs only one thread. The driver
	// sets shared memory aside for as many blocks as fit on a multiprocessor, so tiny
	// blocks ask for more than a busy one has. Where ranks share a GPU, such a kernel
	// then waits for the peers' kernels, which are waiting for it.
	helperThreads = blockThreads
)

// How long the L2 cache should keep a line; see portable.h.
const (
	keepNormal = iota
	keepNot
	keepLong
)

// keepOfReads is for a kernel that reads a message once. Lines that it has
// written then leave the cache first, which makes memory 2% faster. That is only
// for messages of which the cache could keep no part until the next operation.
func keepOfReads(messageBytes int64) uint32 {
	if messageBytes < 256<<20 {
		return keepNormal
	}
	return keepLong
}

// A reduction is what a module is compiled for. Modules that reduce nothing
// take the zero value.
type reduction struct {
	dtype collectives.DType
	op    collectives.Op
}

type kernelKey struct {
	module, name string
	reduction
}

// kernel compiles a module when it is first needed. That may wait for running
// kernels, so it belongs in Prepare.
func (d *device) kernel(module, name string, r reduction) (*cuda.Function, error) {
	key, moduleKey := kernelKey{module, name, r}, kernelKey{module, "", r}
	if f := d.kernels[key]; f != nil {
		return f, nil
	}
	if d.modules[moduleKey] == nil {
		ptx, err := modulePTX(module, d.gpu.Major, max(pattern.DTypeNumber(r.dtype), 0), pattern.OpNumber(r.op))
		if err != nil {
			return nil, err
		}
		if d.modules[moduleKey], err = d.ctx.LoadModule(ptx); err != nil {
			return nil, err
		}
	}
	f, err := d.modules[moduleKey].Function(name)
	if err != nil {
		return nil, err
	}
	d.kernels[key] = f
	return f, nil
}

// A launcher queues one kernel; it is a method of a [cuda.Function].
type launcher func(blocks, threads int, s *cuda.Stream, argument []byte) error

// overlapped lets a kernel that calls await_previous_kernel be launched while
// the one before it runs, where all ranks can, which saves most of a microsecond.
func (d *device) overlapped(f *cuda.Function, threads int) launcher {
	if d.canOverlap(threads) {
		return f.LaunchOverlapped
	}
	return f.Launch
}

func (d *device) canOverlap(threads int) bool { return d.overlaps && d.residentBlocks(threads) >= 2 }

// overlappedBlocks is the largest grid of such a kernel, of which two are resident.
func (d *device) overlappedBlocks(threads int) int64 {
	blocks := d.residentBlocks(threads)
	if d.canOverlap(threads) {
		blocks /= 2
	}
	return int64(min(blocks, maxBlocks))
}

const (
	// maxGridsOfARank is enough to hide launches. More were no faster.
	maxGridsOfARank = 4
	// maxGridsOfAGPU is half of the 128 that Hopper and Blackwell can have resident.
	maxGridsOfAGPU = 64
)

// residentGrids is how many launches of a grid each rank may have resident at once.
func (d *device) residentGrids(blocks, threads int) int {
	return min(d.residentBlocks(threads)/blocks, max(maxGridsOfAGPU/d.ranksPerGPU, 2), maxGridsOfARank)
}

// bytesOf returns the bytes of a struct whose layout matches that of a kernel's C struct.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// width is the number of ranks that a specialised kernel's loops are unrolled for.
func width(ranks int) int {
	switch {
	case ranks <= 2:
		return 2
	case ranks <= 4:
		return 4
	default:
		return 8
	}
}
