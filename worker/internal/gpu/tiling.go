package gpu

import (
	"cmp"

	"github.com/docker/go-units"
)

// The kernel engine's tiles.
const (
	// queuedTileBytes keeps the queues of a whole grid in the L2 cache of an H100.
	// Smaller tiles spend more on flags, and larger ones go through memory.
	queuedTileBytes = 32 * units.KiB
	// unqueuedTileBytes is for programs without queues, which have nothing to keep in the cache.
	unqueuedTileBytes = units.MiB
	maxTileBytes      = 16 * units.MiB
	// minTileBytes is the smallest tile for which another replica gains more than its flags cost.
	minTileBytes = 4 * units.KiB

	// A few blocks fill a PCIe link, and more would only poll across it. Their tiles
	// together just hide its latency; larger ones leave it idle at both ends of a message.
	stagedBlocks    = 32
	stagedTileBytes = 16 * units.KiB
)

// tiling deals a part out to the replicas of a program, in tiles.
func tiling(job programJob, c memoryUse, blocks, lanes int64) (replicas, tileBytes int64) {
	wanted, largest := blocks, int64(queuedTileBytes)
	switch {
	case isStaged(job.Program):
		wanted, largest = stagedBlocks, stagedTileBytes
	case len(job.Program.Queues) == 0:
		largest = unqueuedTileBytes
	}
	blocks = min(blocks, cmp.Or(int64(job.Choice.Blocks), wanted))
	if job.Choice.TileBytes > 0 {
		largest = roundUp(min(job.Choice.TileBytes, maxTileBytes), lineBytes)
	}
	part := job.longestPart()
	replicas = max(min(blocks/lanes, divideUp(part, minTileBytes)), 1)
	largest = min(largest, c.largestTile(replicas, 0))
	const group = 4 * warpThreads * vectorBytes // what a warp moves at once; see move.h
	turns := max(divideUp(part, replicas*largest), 1)
	tileBytes = min(roundUp(max(divideUp(part, replicas*turns), 1), group), largest)
	return max(min(replicas, divideUp(part, tileBytes)), 1), tileBytes
}
