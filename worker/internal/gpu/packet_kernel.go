package gpu

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/ringside/ringside/collectives"
	"github.com/ringside/ringside/cuda"
	"github.com/ringside/ringside/results"
)

// The structs of packet.h.
type (
	packetHeader struct {
		_                        [packetThreads/warpThreads + 1]uint32 // what the kernel counts
		bytes                    uint32
		index, laneBlocks        uint16
		waits, signals, steps, _ uint8
	}
	packetStep struct {
		own, output                           cuda.DevicePtr
		queues, targets, ownPlace, finalRanks uint8
		_                                     [4]uint8
	}
	packetArgs struct {
		watch                              watch
		records                            cuda.DevicePtr
		offset                             int64
		recordWords, slots, slotBytes, tag uint32
		index, grids                       uint32
	}
)

const (
	wordBytes      = 8 // the data that one packet carries
	maxRecordWords = 256
	packetThreads  = 256 // more and smaller blocks take longer to launch
	packetRows     = 4   // words that a thread of run_packets_4 has in flight
	// Blocks are of half the size while fewPacketBlocks of them are enough: so few gain more
	// from further multiprocessors than they cost to launch.
	fewPacketBlocks = 8
	// stagedPacketBlocks is small because every thread polls across PCIe, where polls compete with data.
	stagedPacketBlocks = 16
)

// packetSlotBytes is the size of a queue's slot, which holds a whole part.
func packetSlotBytes(job programJob) int64 {
	return roundUp(max(divideUp(job.longestPart(), wordBytes), 1)*vectorBytes, lineBytes)
}

// fitsPackets says whether the mailboxes, the resident blocks and a block's record
// are large enough for a packet program.
func (d *device) fitsPackets(job programJob) bool {
	c := countMemory(job.Program)
	slots := max(largestCount(c.slotCount, false), largestCount(c.slotCount, true))
	return slots*packetSlotBytes(job) <= mailboxesBytes &&
		int64(maxLanesOf(job.Program)) <= d.overlappedBlocks(packetThreads) &&
		recordWords(job.Program) <= maxRecordWords
}

func maxLanesOf(p *collectives.Program) (n int) {
	for _, lanes := range p.Lanes {
		n = max(n, len(lanes))
	}
	return n
}

// recordWords is the length of the longest record of any block.
func recordWords(p *collectives.Program) (longest int) {
	for _, lane := range slices.Concat(p.Lanes...) {
		words := len(bytesOf(&packetHeader{})) / wordBytes
		for _, s := range lane {
			words += len(bytesOf(&packetStep{}))/wordBytes + len(s.Waits) + len(s.Reads) + len(s.Writes) + len(s.Signals)
		}
		longest = max(longest, words)
	}
	return longest
}

// A packetGrid says how the words of a packet program are dealt out to threads.
type packetGrid struct {
	threads, rows int64
	laneBlocks    [][]int64 // by rank and lane
}

// tileBytes is how much of a part a block takes at a time.
func (g packetGrid) tileBytes() int64 { return g.threads * g.rows * wordBytes }

func (g packetGrid) blocks(rank int) (n int64) {
	for _, blocks := range g.laneBlocks[rank] {
		n += blocks
	}
	return n
}

// packetGridFor gives every word a thread of its own while the resident blocks allow. Unless
// the job's choice asks for more, it leaves room for the next launch.
func (d *device) packetGridFor(job programJob) packetGrid {
	words := max(divideUp(job.longestPart(), wordBytes), 1)
	lanes, resident := int64(maxLanesOf(job.Program)), int64(min(d.residentBlocks(packetThreads), maxBlocks))
	wanted := d.overlappedBlocks(packetThreads)
	if isStaged(job.Program) {
		wanted = min(wanted, stagedPacketBlocks)
	}
	limit := min(max(cmp.Or(int64(job.Choice.Blocks), wanted), lanes), resident)
	tileWords := min(words, packetThreads)
	switch {
	case job.Choice.TileBytes > 0:
		tileWords = divideUp(job.Choice.TileBytes, wordBytes)
	case lanes*divideUp(words, packetThreads) > 2*limit:
		tileWords = packetRows * packetThreads
	case lanes*divideUp(words, packetThreads/2) <= min(limit, fewPacketBlocks):
		tileWords = min(words, packetThreads/2)
	}
	g := packetGrid{rows: 1}
	if tileWords > packetThreads {
		g.rows = packetRows
	}
	g.threads = min(roundUp(divideUp(tileWords, g.rows), warpThreads), packetThreads)
	for _, lanes := range job.Program.Lanes {
		g.laneBlocks = append(g.laneBlocks, shareBlocks(job, lanes, g.tileBytes(), limit))
	}
	return g
}

// shareBlocks gives each lane a block, and each further block to the lane that
// would finish last.
func shareBlocks(job programJob, lanes []collectives.Lane, tileBytes, limit int64) []int64 {
	blocks, tiles, cost := make([]int64, len(lanes)), make([]int64, len(lanes)), make([]int64, len(lanes))
	for i, lane := range lanes {
		blocks[i] = 1
		for _, s := range lane {
			if len(s.Reads) > 0 {
				tiles[i] = divideUp(job.partBytes(s.Part), tileBytes)
				cost[i] += int64(len(s.Reads) + len(s.Writes))
			}
		}
	}
	for range limit - int64(len(lanes)) {
		slowest, longest := -1, 0.0
		for i := range lanes {
			if work := float64(cost[i]*tiles[i]) / float64(blocks[i]); blocks[i] < tiles[i] && work > longest {
				slowest, longest = i, work
			}
		}
		if slowest < 0 {
			break
		}
		blocks[slowest]++
	}
	return blocks
}

// packetKernel runs a packet program as one launch.
func (d *device) packetKernel(job programJob) (operation, results.Choice, error) {
	g := d.packetGridFor(job)
	choice := results.Choice{Protocol: string(collectives.Packet), TileBytes: g.tileBytes()}
	for rank := range d.ranks {
		choice.Blocks = max(choice.Blocks, int(g.blocks(rank)))
	}
	p, err := d.place(job, countMemory(job.Program), 1, packetSlotBytes(job))
	if err != nil {
		return nil, choice, err
	}
	args := packetArgs{watch: d.watch(), recordWords: uint32(recordWords(job.Program)), slots: 1, slotBytes: uint32(p.tileBytes)}
	if len(job.Program.Queues) > 0 {
		args.slots = uint32(job.Program.Queues[0].Slots)
	}
	if args.tag, err = d.nextPacketTag(); err != nil {
		return nil, choice, err
	}
	at, err := d.arena.control.take(job.owner, int64(choice.Blocks)*int64(args.recordWords)*wordBytes)
	if err != nil {
		return nil, choice, err
	}
	args.records = d.arena.at(d.rank, at)
	var records []byte
	for i, lane := range job.Program.Lanes[d.rank] {
		for index := range g.laneBlocks[d.rank][i] {
			record := p.packetRecord(lane, index, g.laneBlocks[d.rank][i])
			records = append(append(records, record...), make([]byte, int(args.recordWords)*wordBytes-len(record))...)
		}
	}
	kernel, err := d.kernel("packet", fmt.Sprint("run_packets_", g.rows), job.reduction())
	if err != nil {
		return nil, choice, err
	}
	launch, blocks := d.overlapped(kernel, packetThreads), int(g.blocks(d.rank))
	args.grids = uint32(d.residentGrids(choice.Blocks, packetThreads))
	return func(index int, offset int64) error {
		args.offset, args.index = offset, uint32(index)
		return launch(blocks, int(g.threads), d.stream, bytesOf(&args))
	}, choice, d.upload(args.records, records)
}

// nextPacketTag returns a tag that no packet in the mailboxes has. All ranks call it.
func (d *device) nextPacketTag() (uint32, error) {
	if d.packetTag++; d.packetTag <= math.MaxUint16 {
		return d.packetTag, nil
	}
	d.packetTag = 1
	if d.staging != nil {
		clear(d.staging.mine[stagedMailboxesAt:][:mailboxesBytes])
	}
	return d.packetTag, d.clear(d.arena.at(d.rank, mailboxesAt), mailboxesBytes)
}

// packetRecord encodes what one of a lane's blocks needs to know.
func (p *placement) packetRecord(lane collectives.Lane, index, laneBlocks int64) []byte {
	header := packetHeader{index: uint16(index), laneBlocks: uint16(laneBlocks)}
	var waits, signals, steps []byte
	for _, s := range lane {
		for _, mark := range s.Waits {
			flag, _ := p.flag(mark.Flag)
			waits = appendChannel(waits, flag, p.Program.Flags[mark.Flag].From)
			header.waits++
		}
		for _, mark := range s.Signals {
			flag, _ := p.flag(mark.Flag)
			signals = appendChannel(signals, flag, p.Program.Flags[mark.Flag].To)
			header.signals++
		}
		if len(s.Reads) > 0 {
			steps = p.appendPacketStep(steps, s)
			header.steps, header.bytes = header.steps+1, uint32(p.partBytes(s.Part))
		}
	}
	return slices.Concat(bytesOf(&header), waits, signals, steps)
}

func (p *placement) appendPacketStep(record []byte, s collectives.Step) []byte {
	step := packetStep{ownPlace: math.MaxUint8, finalRanks: uint8(p.finalRanks(s))}
	part := s.Part
	if p.partBytes(part) == 0 {
		part = 0 // an empty part may start past the buffer's end, and a word is still loaded from it
	}
	var channels []byte
	for _, span := range s.Reads {
		if span.Buffer == collectives.Scratch {
			queue, _ := p.queue(span.Queue)
			channels = appendChannel(channels, queue, p.Program.Queues[span.Queue].From)
			step.queues++
		} else {
			step.own, step.ownPlace = p.d.part(p.programJob, span, part), step.queues
		}
	}
	for _, span := range s.Writes {
		if span.Buffer == collectives.Scratch {
			queue, _ := p.queue(span.Queue)
			channels = appendChannel(channels, queue, p.Program.Queues[span.Queue].To)
			step.targets++
		} else {
			step.output = p.d.part(p.programJob, span, part)
		}
	}
	return slices.Concat(record, bytesOf(&step), channels)
}

func appendChannel(record []byte, address cuda.DevicePtr, peer int) []byte {
	return append(record, bytesOf(new(address+cuda.DevicePtr(peer)))...)
}
