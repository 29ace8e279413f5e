package main

import (
	"encoding/json"
	"log"
	"math"

	"github.com/ringside/ringside/collectives"
	"github.com/ringside/ringside/results"
)

// gridTrial holds the grid that a run picks against the best of an exhaustive search.
func (b *bench) gridTrial(ranks []int) {
	var grids []results.Choice
	for blocks := 4; blocks <= 512; blocks *= 2 {
		for tile := int64(4 * kib); tile <= 256*kib; tile *= 2 {
			grids = append(grids, results.Choice{Protocol: string(collectives.Fenced), Blocks: blocks, TileBytes: tile})
		}
	}
	list, err := json.Marshal(grids)
	if err != nil {
		log.Fatal(err)
	}
	worst := func(name, flags string) func(int) float64 {
		flags = oneGPU + " --engine kernel " + flags
		picked := b.run(command{name: "picked-" + name, flags: flags})
		best := b.run(command{name: "exhaustive-" + name, flags: flags, env: []string{"RINGSIDE_TEST_CHOICES=" + string(list)}})
		return func(n int) float64 {
			ratio := math.NaN()
			for i, m := range picked.rows(n) {
				if one := *m.TimeUS / best.rows(n).by(m.Algo).size(m.Bytes).us(); i == 0 || one > ratio {
					ratio = one
				}
			}
			return ratio
		}
	}
	shared := worst("shared", "--algo ring,tree,direct -b 4M -e 256M -f 8")
	// Samples on the staged path scatter by as much as the target allows, so it takes more.
	staged := worst("staged", "--algo ring --path staged -b 4M -e 16M -f 4 --samples 41")
	t := b.table("The picked grid's time over an exhaustive search's, at worst", ranks, "Must", "Aim")
	t.target("ring, tree and direct at 4, 32 and 256 MiB", "%.3fx", atMost(1.05), "", shared)
	t.target("staged ring at 4 and 16 MiB", "%.3fx", atMost(1.05), "", staged)
}
